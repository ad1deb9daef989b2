"""The groups in `--help`, and the options that each command omits or rewords."""

from typing import Any, override

from typer.core import TyperCommand, TyperGroup, TyperOption

from ganbound.methods.settings import MethodSettings
from ganbound.schemas.run_settings import CandidateSettings

COMMAND_GROUPS = {
    "Evaluate models": ("audit", "score", "validate", "compare"),
    "Train models": ("train", "select", "tune", "demo"),
    "Use a trained model": ("translate", "generate", "export"),
}

_MAIN_GROUP = "Options"
_NOISE_OPTIONS = "gan_loss", "classes", "components"
_WITNESS_OPTIONS = "witnesses", "pool_size", "witness_epochs", "push"
_TRAINING_OPTIONS = "minutes", "epochs", "seed", "checkpoints", "patience", "boost", "tensorboard"

# In the order of display. An option is in the last group that names it, or else in `_MAIN_GROUP`.
type _Groups = dict[str, tuple[str, ...]]
_SHARED_GROUPS: _Groups = {
    "Search": ("space", "resource", "eta", "workers", "ray"),
    "Training": _TRAINING_OPTIONS,
    "Images": ("size", "fit", "mri", "pages"),
    "Method and networks": (*MethodSettings.model_fields,),
    "Generators from noise (dcgan, adagan)": _NOISE_OPTIONS,
    "Error estimate": ("encoder", "threshold", "loss"),
    "Witnesses (translators trained for comparison)": _WITNESS_OPTIONS,
}
_CANDIDATE_GROUP: _Groups = {"Reading your models and outputs": (*CandidateSettings.model_fields,)}
_GROUPS_BY_COMMAND: dict[str, _Groups] = {
    **dict.fromkeys(("train", "select", "tune", "demo"), _SHARED_GROUPS),
    "audit": {
        "True pairs": ("truth", "keep_suspect_truth"),
        **_CANDIDATE_GROUP,
        "Images": _SHARED_GROUPS["Images"],
        "Error estimate": ("encoder", "sample", "threshold", "loss", "tones"),
        "Trained witnesses (none by default)": (
            *(*_WITNESS_OPTIONS, "epochs", "seed"),
            *(name for name in MethodSettings.model_fields if name != "tones"),
        ),
    },
    "score": {
        "Flagging outputs": ("max_error", "flag_fraction", "anomaly_threshold"),
        **_CANDIDATE_GROUP,
        "The paper's Algorithm 3": (
            *("exact", "source", "target"),
            *("epochs", "minutes", "push", "seed"),
        ),
    },
}
_GENERAL_GROUP: _Groups = {"General": ("device", "config", "quiet", "as_json")}

# These have no effect on the command, or only their default is valid. They are still parsed.
_HIDDEN_OPTIONS_BY_COMMAND = {
    "audit": _NOISE_OPTIONS,
    "demo": (*_NOISE_OPTIONS, "mri", "pages"),
    "score": ("size",),
}
# Where a setting's description or default, which is that of `train`, is wrong for the command.
_HELP_BY_COMMAND = {
    "audit": {
        "minutes": "Time limit for running networks and training witnesses. By default 5. "
        "More trains witnesses, if the task redraws its images.",
        "epochs": "Passes of each witness over the source images.",
        "size": "Side of the admissibility check's squares, and of the witnesses' inputs. "
        "By default 64, or 128 for a GAN on CUDA.",
        "tones": "Whether bright regions of the source are bright in the target. "
        "By default unknown, which assumes so.",
        "method": "The witnesses' method: any of train's that translates.",
        "tensorboard": "Also write the candidates' metrics to RUN/tensorboard.",
    },
    "demo": {
        "minutes": "Time budget for the whole command. 1.5 if no duration is set.",
        "size": "Side of the networks' input, in pixels. By default 32.",
        "method": "Any of train's methods that translates.",
        "encoder": "A Hugging Face model's name or directory. By default pixels, for none.",
    },
}


class CommandGroup(TyperGroup):
    """The root command, whose `--help` lists the commands in the order of `COMMAND_GROUPS`."""

    @override
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for names in COMMAND_GROUPS.values() for name in names]


class GroupedCommand(TyperCommand):
    """A command whose `--help` has a section for each group of options."""

    def __init__(self, name: str, **arguments: Any) -> None:
        super().__init__(name, **arguments)
        self.rich_help_panel = next(g for g, names in COMMAND_GROUPS.items() if name in names)
        groups = {_MAIN_GROUP: ()} | _GROUPS_BY_COMMAND.get(name, {}) | _GENERAL_GROUP
        # An option's group, and its index there.
        positions = {
            option_name: (group_index, index)
            for group_index, option_names in enumerate(groups.values())
            for index, option_name in enumerate(option_names)
        }
        options = [option for option in self.params if isinstance(option, TyperOption)]
        options.sort(key=lambda option: positions.get(option.name or "", (0, 0)))
        self.params = [*(p for p in self.params if not isinstance(p, TyperOption)), *options]
        for option in options:
            option_name = option.name or ""
            option.rich_help_panel = [*groups][positions.get(option_name, (0, 0))[0]]
            option.hidden = option_name in _HIDDEN_OPTIONS_BY_COMMAND.get(name, ())
            if text := _HELP_BY_COMMAND.get(name, {}).get(option_name):
                option.help, option.show_default = text, False
