"""Fine-tuning of the eye model with an identity loss, backpropagated through the frozen identity encoder."""

from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor

from gazebio.geometry.gaze import compute_mean_gaze_angles_rad
from gazebio.identity.trained_encoder import TrainedEncoder
from gazebio.models.clnf import CLNF
from gazebio.models.encoder import normalise
from gazebio.models.gaze import EyeCrops, EyeEstimates, GazeModel
from gazebio.models.heads import compute_pair_loss
from gazebio.training.data.datamodules.eye_identity import EyeIdentityDataModule, EyeSequences
from gazebio.training.data.eye_crops import select_frames
from gazebio.training.modules.identity import compute_nearest_centroid_error
from gazebio.training.modules.self_distillation import create_frozen_reference
from gazebio.training.modules.vision import VisionModule

VALIDATION_CHUNK_FRAMES = 256
PROBABILITY_SCALE = 10  # makes openness and quality comparable with degrees and pixels in the distillation loss


class EyeIdentityModule(VisionModule):
    """Trains the eye model `network` so that its gaze tracks identify their subjects.

    Args:
        encoder: The weights file of the frozen identity encoder, or "shipped".
        temperature: The temperature of the identity loss.
        hold: The weight of the self-distillation loss, without which the eye model could minimize the identity loss by
            encoding the face's appearance in its gaze.
        options: Those of `VisionModule`. Batch-norm statistics are always frozen.
    """

    network: CLNF
    network_type = CLNF
    kind = "eye"
    default_loss_weights = {"identity": 1.0, "hold": 1.0}

    def __init__(
        self,
        network: CLNF,
        encoder: str = "shipped",
        temperature: PositiveFloat = 0.2,
        hold: float = 0.3,
        **options: Any,
    ) -> None:
        options["keep_norms"] = True
        super().__init__(network, **options)
        self.temperature = temperature
        self.distillation_weight = hold
        self.encoder = create_frozen_reference(TrainedEncoder.from_name(encoder).network)
        self.model = GazeModel().requires_grad_(False)
        self.model.eye = network
        self.original = create_frozen_reference(self.model)

    def training_step(self, batch: EyeSequences, _: int) -> Tensor:  # type: ignore[override]
        eyes = self.model.estimate_eyes(batch.eye_crops)
        with torch.no_grad():
            reference_eyes = self.original.estimate_eyes(batch.eye_crops)
        embeddings = self._embed_gaze(_compute_gaze_deg(eyes), batch.valid_mask)
        identity_loss = compute_pair_loss(embeddings, self.temperature)

        outputs = _collect_distilled_outputs(eyes)
        reference_outputs = _collect_distilled_outputs(reference_eyes)
        drifts = {name: (outputs[name] - reference_outputs[name]).abs().mean() for name in outputs}
        self.log("train/moved_deg", drifts["gaze_deg"], batch_size=1)
        drift = torch.stack(list(drifts.values())).sum()
        return self.sum_losses({"identity": identity_loss, "hold": self.distillation_weight * drift})

    def validation_step(self, *_: object) -> None:
        """Validate on whole recordings. `val/loss` pairs a held-out and a training recording of each subject."""
        datamodule: EyeIdentityDataModule = self.trainer.datamodule  # type: ignore[attr-defined]
        embeddings = {sample: self._embed_recording(sequence) for sample, sequence in datamodule.sequences.items()}
        error = compute_nearest_centroid_error(
            datamodule.training_samples, datamodule.validation_samples, embeddings.__getitem__
        )
        self.log("val/error", error, batch_size=1)

        training_by_subject = {sample.subject: sample for sample in datamodule.training_samples}
        validation_by_subject = {sample.subject: sample for sample in datamodule.validation_samples}
        pairs = []
        for subject, validation_sample in validation_by_subject.items():
            pairs += [embeddings[training_by_subject[subject]], embeddings[validation_sample]]
        self.log("val/loss", compute_pair_loss(torch.stack(pairs), self.temperature), batch_size=1, prog_bar=True)

    def _embed_gaze(self, gaze_deg: Tensor, valid_mask: Tensor) -> Tensor:
        """Return the embeddings of `gaze_deg` (sequences * frames, 2), with `valid_mask` (sequences, frames)."""
        sequences_deg = gaze_deg.view(*valid_mask.shape, 2).where(valid_mask[..., None], torch.nan)
        return self.encoder(normalise(sequences_deg)[0])

    def _embed_recording(self, sequence: EyeSequences) -> Tensor:
        """Return the embedding (components,) of one recording, whose crops move to the device in chunks."""
        gaze_chunks_deg = []
        for frame_indices in torch.arange(sequence.valid_mask.shape[1]).split(VALIDATION_CHUNK_FRAMES):
            eye_crops = select_frames(sequence.eye_crops, frame_indices)
            eye_crops = EyeCrops._make(tensor.to(self.device) for tensor in eye_crops)
            gaze_chunks_deg.append(_compute_gaze_deg(self.model.estimate_eyes(eye_crops)))
        return self._embed_gaze(torch.cat(gaze_chunks_deg), sequence.valid_mask.to(self.device))[0]


def _compute_gaze_deg(eyes: EyeEstimates) -> Tensor:
    """Return the mean yaw and pitch (frames, 2) of both eyes, ignoring `eyes.valid_mask`."""
    return compute_mean_gaze_angles_rad(eyes.gaze, torch.ones_like(eyes.valid_mask)).rad2deg()


def _collect_distilled_outputs(eyes: EyeEstimates) -> dict[str, Tensor]:
    return {
        "gaze_deg": _compute_gaze_deg(eyes),
        "points_px": eyes.points_px,
        "openness": PROBABILITY_SCALE * eyes.openness,
        "quality": PROBABILITY_SCALE * eyes.quality,
    }
