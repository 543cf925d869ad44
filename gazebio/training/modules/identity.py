"""Training of the identity encoder, so that a subject's tracks have similar embeddings across eye trackers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from gazebio.identity.samples import BiometricSample, encode_subjects
from gazebio.identity.trained_encoder import TrainedEncoder, build_provenance, compute_encoder_input
from gazebio.models.encoder import IdentityEncoder, compute_velocity_features
from gazebio.models.heads import KnnHead, compute_pair_loss
from gazebio.models.spca import SparsePCA
from gazebio.training.data.datamodules.identity import GazePairBatch, IdentityDataModule
from gazebio.training.data.gaze_augmentation import add_gaze_noise
from gazebio.training.modules.base import LossWeights, TrainingModule

Fraction = Annotated[float, Field(ge=0, lt=1)]

RANDOM_FEATURE_COUNT = 96  # the targets of the auxiliary loss, per encoded frame
VELOCITY_SCALE = 0.15  # the displacement at which asinh compression sets in, in the units of the encoder's input
# The denoiser trains on this much of each batch.
DENOISING_ROW_COUNT = 32
DENOISING_FRAME_COUNT = 200
# The whitening and the sparse components are fitted to this many pairs.
FIT_PAIRS_PER_SUBJECT = 20
MAX_FIT_PAIR_COUNT = 4000


class IdentityModule(TrainingModule):
    """Trains the identity encoder with a contrastive loss on pairs of tracks.

    Args:
        network: The initial encoder. By default it is loaded from `start`, or randomly initialized.
        start: An encoder's weights file, or "shipped".
        components, alpha, cardinality: The arguments of `SparsePCA.fit`. With `components` or `cardinality`, the
            whitening and the sparse components are refitted before training.
        shrinkage: Regularizes the refitted whitening toward the previous one.
        lr, weight_decay, loss_weights: See `TrainingModule`.
        temperature: The temperature of the contrastive loss.
        dropout: The probability that a pooled feature is replaced by its batch mean.
        truth_weight: The weight of the auxiliary loss, which predicts features of a clean track from its augmented
            copy. If it is positive, the denoiser is trained too.
    """

    kind = "identity"
    default_loss_weights = {"identity": 1.0, "truth": 1.0, "denoising": 3.0}
    default_scheduler = {**TrainingModule.default_scheduler, "max_warmup_steps": 30, "decay_fraction": 0.5}

    def __init__(
        self,
        network: IdentityEncoder | None = None,
        start: str | None = None,
        components: PositiveInt | None = None,
        alpha: Fraction = 0.02,
        cardinality: PositiveInt | None = None,
        shrinkage: PositiveFloat = 1.0,
        lr: float = 0.0005,
        weight_decay: float = 0.0,
        temperature: PositiveFloat = 0.2,
        dropout: Fraction = 0.1,
        truth_weight: float = 0.0,
        loss_weights: LossWeights | None = None,
    ) -> None:
        super().__init__(lr, weight_decay, loss_weights)
        self.save_hyperparameters(ignore=["network", "start"], logger=False)
        self.provenance: dict[str, Any] = {}
        if network is None and start:
            pretrained = TrainedEncoder.from_name(start)
            network = IdentityEncoder.restore(pretrained.network.state_dict())
            self.provenance = pretrained.provenance
        self._set_network(network or IdentityEncoder())
        self._is_set_up = False

    def forward(self, signal: Tensor) -> Tensor:
        """Return the embeddings (batch, components) of tracks (batch, 3, frames) from `models.encoder.normalise`."""
        return self.network(signal)

    def predict_step(self, batch: Sequence[Tensor] | Tensor, *_: int) -> Tensor:
        """Embed a tensor of tracks, or the first tensor of a `GazePairBatch` or a `TensorDataset` batch."""
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def setup(self, stage: str) -> None:
        if stage not in ("fit", "validate") or self._is_set_up:
            return
        self._is_set_up = True
        samples = [sample for training_samples, _ in self._datamodule.studies for sample in training_samples]
        self.provenance = build_provenance(samples, self.provenance)
        if self.hparams["components"] or self.hparams["cardinality"]:
            self._fit_projection()

    def compute_losses(self, batch: GazePairBatch) -> dict[str, Tensor]:
        """Return the unweighted losses. Subjects are contrasted only within their study."""
        frame_features = self.network.encode_frames(batch.augmented)
        features_by_study = self.network.pool(frame_features, batch.augmented).split(batch.study_row_counts)
        study_losses = [self.compute_identity_loss(features) for features in features_by_study]
        losses = {"identity": torch.stack(study_losses).mean()}
        if self.hparams["truth_weight"] and batch.has_clean.any():
            predictions = self.readout(frame_features)
            errors = (predictions - self._compute_random_features(batch.clean).mT).square().mean((1, 2))
            losses["truth"] = self.hparams["truth_weight"] * errors[batch.has_clean].mean()
            clean_tracks = batch.clean[batch.has_clean][-DENOISING_ROW_COUNT:, :, :DENOISING_FRAME_COUNT]
            losses["denoising"] = self._compute_denoising_loss(clean_tracks)
        return losses

    def compute_identity_loss(self, features: Tensor) -> Tensor:
        """Return the contrastive loss of pooled `features`, whose rows 2i and 2i + 1 belong to one subject."""
        keep_mask = torch.rand_like(features) >= self.hparams["dropout"]
        features = features.where(keep_mask, features.mean(0))
        return compute_pair_loss(self.network.project(features), self.hparams["temperature"])

    def training_step(self, batch: GazePairBatch, _: int) -> Tensor:
        return self.sum_losses(self.compute_losses(batch))

    def validation_step(self, study_index: int, _: int) -> None:
        training_samples, validation_samples = self._datamodule.studies[study_index]
        if validation_samples:
            error = compute_nearest_centroid_error(training_samples, validation_samples, self.embed_sample)
            self.log("val/error", error, batch_size=len(validation_samples), prog_bar=True)
            self.log("val/held_out", float(len(validation_samples)), batch_size=1, reduce_fx="sum")
        self.log("val/density", self.network.projection.support.float().mean(), batch_size=1)

    def embed_sample(self, sample: BiometricSample) -> Tensor:
        """Return the embedding (components,) of a whole recording."""
        signal = compute_encoder_input(sample)[0]
        return self(signal[None].to(self.device))[0]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Fill the gradients that a batch without clean tracks lacks, so that momentum and decay still apply."""
        for parameter in self.parameters():
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["trained_on"] = self.provenance

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Restore the provenance, and rebuild the network if the checkpoint's has different shapes."""
        self.provenance = checkpoint["trained_on"]
        self._is_set_up = True
        network_state = {
            name.removeprefix("network."): tensor
            for name, tensor in checkpoint["state_dict"].items()
            if name.startswith("network.")
        }
        if any(network_state[name].shape != tensor.shape for name, tensor in self.network.state_dict().items()):
            self._set_network(IdentityEncoder.restore(network_state))

    def save(self, path: Path) -> None:
        """Write the encoder to a safetensors file, for `weights.identity`."""
        TrainedEncoder(self.network, self.provenance).save(path)

    @property
    def _datamodule(self) -> IdentityDataModule:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def _set_network(self, network: IdentityEncoder) -> None:
        """Set the encoder, and initialize the head and the random filters of the auxiliary loss."""
        self.network = network.train()
        self.readout = nn.Linear(len(network.whitening), RANDOM_FEATURE_COUNT)
        # Each filter has 15 taps under a Gaussian envelope, and reads a random 40 % of the 6 input channels.
        envelope_widths = 1 + 4 * torch.rand(RANDOM_FEATURE_COUNT, 1, 1)
        envelopes = (-0.5 * (torch.arange(-7, 8) / envelope_widths) ** 2).exp()
        taps = torch.randn(RANDOM_FEATURE_COUNT, 6, 15)
        channel_mask = torch.rand(RANDOM_FEATURE_COUNT, 6, 1) < 0.4
        filters = taps * channel_mask * envelopes
        self.filters = nn.Buffer(1.2 * functional.normalize(filters.flatten(1)).view_as(filters))
        self.phases = nn.Buffer(3 * torch.randn(RANDOM_FEATURE_COUNT))

    def _compute_random_features(self, clean_tracks: Tensor) -> Tensor:
        """Return random Fourier features (batch, features, encoded frames) of `clean_tracks` (batch, 3, frames).

        They give a target for each encoded frame, whereas the identity loss gives only one for each track.
        """
        velocity = compute_velocity_features(clean_tracks[:, :2], VELOCITY_SCALE)
        channels = torch.cat([velocity, velocity[:, :2].abs(), 1.5 * clean_tracks[:, 2:]], 1)
        return functional.conv1d(channels, self.filters, self.phases, stride=3, padding=6).float().cos()

    def _compute_denoising_loss(self, clean_tracks: Tensor) -> Tensor:
        noisy_tracks = add_gaze_noise(clean_tracks.cpu()).to(clean_tracks.device)
        denoised_tracks = self.network.denoiser(noisy_tracks)
        return functional.mse_loss(_compute_displacements(denoised_tracks), _compute_displacements(clean_tracks))

    @torch.no_grad()
    def _fit_projection(self) -> None:
        """Whiten the within-subject covariance, then fit the sparse components to the means of the pairs."""
        network = self.network
        first, second = self._sample_pair_features().unbind(1)

        within_covariance = (first - second).T.cov()
        within_covariance.diagonal().add_(self.hparams["shrinkage"] * within_covariance.diagonal().mean())
        eigenvalues, eigenvectors = torch.linalg.eigh(within_covariance)
        # ZCA whitening keeps each output closest to its input feature, so that sparse loadings stay interpretable.
        whitening = (eigenvectors * eigenvalues.rsqrt()) @ eigenvectors.T
        network.whitening = (network.whitening.double() @ whitening).float()

        component_count = self.hparams["components"] or len(network.projection.variance)
        pair_means = ((first + second) / 2 @ whitening).float()
        network.projection = SparsePCA.fit(
            pair_means, component_count, alpha=self.hparams["alpha"], cardinality=self.hparams["cardinality"]
        )

    def _sample_pair_features(self) -> Tensor:
        """Return the pooled features (pairs, 2, features) of random training pairs, centered per study, in float64."""
        pair_count = min(MAX_FIT_PAIR_COUNT, FIT_PAIRS_PER_SUBJECT * len(self.provenance["subjects"]))
        chunks: list[Tensor] = []
        while sum(map(len, chunks)) < 2 * pair_count:
            batch = self._datamodule.sample_batch()
            pooled = self.network.pool(self.network.encode_frames(batch.augmented), batch.augmented)
            chunks += [features - features.mean(0) for features in pooled.split(batch.study_row_counts)]
        return torch.cat(chunks).double().unflatten(0, (-1, 2))


def _compute_displacements(tracks: Tensor) -> Tensor:
    """Return the asinh-compressed gaze displacements of `tracks` (batch, channels, frames) over 1, 2 and 4 frames."""
    displacements = [tracks[:, :2, lag:] - tracks[:, :2, :-lag] for lag in (1, 2, 4)]
    return torch.cat([(displacement / VELOCITY_SCALE).asinh() for displacement in displacements], 2)


def compute_nearest_centroid_error(
    training_samples: Sequence[BiometricSample],
    validation_samples: Sequence[BiometricSample],
    embed_sample: Callable[[BiometricSample], Tensor],
) -> Tensor:
    """Return the fraction of `validation_samples` whose nearest training centroid, by cosine, is another subject's."""
    training_embeddings = torch.stack([embed_sample(sample) for sample in training_samples])
    validation_embeddings = torch.stack([embed_sample(sample) for sample in validation_samples])
    _, subject_ids = encode_subjects([*training_samples, *validation_samples])
    subject_ids = torch.from_numpy(subject_ids).to(training_embeddings.device)
    training_ids, validation_ids = subject_ids.split([len(training_samples), len(validation_samples)])

    centroid_ids = training_ids.unique()
    centroids = torch.stack([training_embeddings[training_ids == subject_id].mean(0) for subject_id in centroid_ids])
    global_mean = training_embeddings.mean(0)
    classifier = KnnHead(functional.normalize(centroids - global_mean), centroid_ids)
    predicted_ids = classifier(functional.normalize(validation_embeddings - global_mean)).argmax(1)
    return (predicted_ids != validation_ids).float().mean()
