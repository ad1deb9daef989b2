from ganbound import AdversarialMethod


class GcGAN(AdversarialMethod):
    """Rotating the input must rotate the output (Fu et al. 2019)."""

    directions = 1

    def constraints(self, batch, fakes):
        outputs = self.translator(batch.source.rot90(1, (2, 3)))
        expected = fakes[0].rot90(1, (2, 3))
        return {"geometry": self.preset.reconstruction_loss(outputs, expected, self.target)}
