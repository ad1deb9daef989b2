"""Settings for the device, duration and seed of training."""

from pydantic import Field

from ganbound.options import Options


class DeviceSettings(Options):
    device: str = Field("auto", description="auto, cpu, cuda, cuda:N or mps.")


class TrainingSettings(DeviceSettings):
    epochs: int | None = Field(
        None, ge=1, description="Passes of the candidate over the source images."
    )
    minutes: float | None = Field(
        None, gt=0, description="Time budget for the whole command. 5 if no duration is set."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Random seed for weights and batches.")
