"""Gaze tracks from webcam recordings, and who was watching."""

lazy from gazebio.analysis.events import detect_events
lazy from gazebio.analysis.settings import (
    EventSettings,
    ExportSettings,
    HeatmapSettings,
    ReplaySettings,
    Screen,
    SummarySettings,
)
lazy from gazebio.commands.demo import run_demo
lazy from gazebio.commands.enrollment import add_to_gallery, enroll, forget
lazy from gazebio.commands.evaluation import evaluate
lazy from gazebio.commands.events import write_events
lazy from gazebio.commands.export import export
lazy from gazebio.commands.heatmap import draw_heatmaps
lazy from gazebio.commands.inference import infer
lazy from gazebio.commands.manifest import make_manifest
lazy from gazebio.commands.matching import Match, identify, verify
lazy from gazebio.commands.model_export import export_model
lazy from gazebio.commands.overlay import write_overlays
lazy from gazebio.commands.quality import report_quality
lazy from gazebio.commands.record import record_session
lazy from gazebio.commands.replay import write_replays
lazy from gazebio.commands.scoring import test_model
lazy from gazebio.commands.screen import map_to_screen
lazy from gazebio.commands.summarise import summarise
lazy from gazebio.commands.training import check_labels, train
lazy from gazebio.commands.userwgaze import export_userwgaze
lazy from gazebio.errors import InputError
lazy from gazebio.identity.gallery import Gallery
lazy from gazebio.identity.settings import DefaultRecipe, PaperRecipe, Policy, Protocol, Selection
lazy from gazebio.io.table_format import TableFormat
lazy from gazebio.io.tracks import Track, read_track
lazy from gazebio.models.gaze import GazeModel
lazy from gazebio.models.settings import CameraSettings, ModelExportSettings, Weights
lazy from gazebio.recorder.settings import RecordSettings
lazy from gazebio.study.reader import Reader
lazy from gazebio.study.settings import SourceSettings
lazy from gazebio.tracking.live import LiveTracker
lazy from gazebio.tracking.recording import track_video
lazy from gazebio.tracking.settings import JobSettings, TrackingSettings
lazy from gazebio.training.modules.gaze import GazeModule

__version__ = "0.2.0"
__all__ = [
    "CameraSettings",
    "DefaultRecipe",
    "EventSettings",
    "ExportSettings",
    "Gallery",
    "GazeModel",
    "GazeModule",
    "HeatmapSettings",
    "InputError",
    "JobSettings",
    "LiveTracker",
    "Match",
    "ModelExportSettings",
    "PaperRecipe",
    "Policy",
    "Protocol",
    "Reader",
    "RecordSettings",
    "ReplaySettings",
    "Screen",
    "Selection",
    "SourceSettings",
    "SummarySettings",
    "TableFormat",
    "Track",
    "TrackingSettings",
    "Weights",
    "add_to_gallery",
    "check_labels",
    "detect_events",
    "draw_heatmaps",
    "enroll",
    "evaluate",
    "export",
    "export_model",
    "export_userwgaze",
    "forget",
    "identify",
    "infer",
    "make_manifest",
    "map_to_screen",
    "read_track",
    "record_session",
    "report_quality",
    "run_demo",
    "summarise",
    "test_model",
    "track_video",
    "train",
    "verify",
    "write_events",
    "write_overlays",
    "write_replays",
]
