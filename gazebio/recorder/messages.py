"""The JSON requests that the page sends over its WebSocket. Times are seconds on the video's clock."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

type Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
type Pixels = Annotated[int, Field(ge=16, le=16_384)]
type ScreenFraction = Annotated[float, Field(ge=0, le=1)]


class Command(BaseModel):
    """A request without arguments."""

    type: Literal["describe", "consent", "decline", "finish", "repeat", "close"]


class StartTake(BaseModel):
    """Precedes the frames of a take. `diagonal_in` is required while the study has no screen."""

    type: Literal["start"]
    frame_width_px: Pixels
    frame_height_px: Pixels
    screen_width_px: Pixels
    screen_height_px: Pixels
    diagonal_in: Annotated[float, Field(ge=1, le=500)] | None = None
    camera: str = Field(max_length=1000)
    browser: str = Field(max_length=1000)


class ShownDot(BaseModel):
    start_s: Seconds
    end_s: Seconds
    x: ScreenFraction
    y: ScreenFraction


class SaveDots(BaseModel):
    type: Literal["dots"]
    phase: Literal["calibration", "validation"]
    dots: list[ShownDot] = Field(min_length=1, max_length=100)


class SaveClip(BaseModel):
    """Reports that the stimulus with `index` was presented to its end."""

    type: Literal["clip"]
    index: int = Field(ge=0)
    start_s: Seconds
    end_s: Seconds
    left_fullscreen: bool
    tab_hidden: bool


class ReportFailure(BaseModel):
    """An error in the browser, such as a denied camera, for the researcher's terminal."""

    type: Literal["failure"]
    text: str = Field(max_length=2000)


type Request = Command | StartTake | SaveDots | SaveClip | ReportFailure

REQUEST_ADAPTER: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="type")])
