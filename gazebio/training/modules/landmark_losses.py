"""The supervised losses of a CLNF, unweighted. A NaN label contributes nothing."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from gazebio.models.clnf import CLNF, HeadOutputs, compute_landmark_weights, decode_eye_extras
from gazebio.models.scheme import IRIS
from gazebio.training.data.batches import LandmarkBatch
from gazebio.training.modules.vision import compute_masked_mean


def compute_landmark_losses(
    network: CLNF, outputs: HeadOutputs, points_px: Tensor, batch: LandmarkBatch
) -> dict[str, Tensor]:
    """Return the losses of faces and eyes, for `points_px` (batch, points, 2), the means of the response maps."""
    responses = outputs.responses
    field = network.experts.field
    labelled_mask = batch["points"].isfinite().all(-1)
    true_points_px = batch["points"].nan_to_num()

    error_px = compute_smooth_norm(points_px - true_points_px)
    # Each cell's vote is weighted by the cell's closeness to the label.
    cell_weights = normalize(field.render_target_maps(true_points_px), p=1, dim=-1)
    cell_errors_px = (responses.compute_votes_px() - true_points_px[..., None]).abs().sum(2)
    point_losses = {
        "points": error_px,
        "votes": (cell_weights * cell_errors_px).sum(-1),
        "field": field.compute_negative_log_likelihood(responses.maps, true_points_px),
        # The negative log-likelihood of the error under an exponential distribution with the predicted mean.
        "reliability": outputs.log_error_px + error_px.detach() / outputs.log_error_px.exp(),
    }
    if network.steps:
        fitted_points_px = network.fit_shape(responses, compute_landmark_weights(outputs.log_error_px))
        point_losses["fit"] = compute_smooth_norm(fitted_points_px - true_points_px)
    losses = {name: compute_masked_mean(values, labelled_mask) for name, values in point_losses.items()}
    return losses | {"presence": _compute_classification_loss(outputs.presence_logit, batch["is_present"])}


def compute_eye_losses(extras: Tensor, points_px: Tensor, gaze: Tensor, batch: LandmarkBatch) -> dict[str, Tensor]:
    """Return the losses of the reported `gaze` (batch, 3), the monocular gaze, the openness and the iris center."""
    monocular_gaze, open_logit = decode_eye_extras(extras)
    gaze_mask = batch["gaze"].isfinite().all(-1)
    true_gaze = normalize(batch["gaze"].nan_to_num(), dim=-1)

    iris_mask = batch["iris_center_px"].isfinite().all(1)
    iris_error_px = points_px[:, IRIS].mean(1) - batch["iris_center_px"].nan_to_num()
    # Annotators mark the visible pupil, about a pixel below the iris center, so the batch's mean error is no error.
    annotation_bias_px = (iris_error_px.detach() * iris_mask[:, None]).sum(0) / iris_mask.sum().clamp(min=1)
    return {
        "gaze": compute_masked_mean(compute_smooth_norm(gaze - true_gaze), gaze_mask),
        "monocular_gaze": compute_masked_mean(compute_smooth_norm(monocular_gaze - true_gaze), gaze_mask),
        "open": _compute_classification_loss(open_logit, batch["is_open"]),
        "iris": compute_masked_mean(compute_smooth_norm(iris_error_px - annotation_bias_px), iris_mask),
    }


def compute_smooth_norm(vectors: Tensor) -> Tensor:
    """Return the L2 norm over the last axis, with a finite gradient at zero."""
    return (vectors.square().sum(-1) + 1e-6).sqrt()


def _compute_classification_loss(logits: Tensor, labels: Tensor) -> Tensor:
    losses = binary_cross_entropy_with_logits(logits, labels.nan_to_num(), reduction="none")
    return compute_masked_mean(losses, labels.isfinite())
