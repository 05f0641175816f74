"""Small pictures of frames, for the findings gallery and for questions about many frames."""

from polypengine.arrays import Picture
from polypengine.masks.drawing import draw_mask
from polypengine.media.images import resize
from polypengine.media.recording import Recording
from polypstudio.predictions.analysed import AnalysedRecording


def thumbnail(analysed: AnalysedRecording, reader: Recording, index: int, height: int) -> Picture:
    """The frame's field of view, with the model's outline."""
    picture, prediction = reader.read(index), analysed.cache.get(index)
    if prediction is not None:
        draw_mask(picture, prediction.mask(), fill=0, outline=max(2, len(picture) // 90))
        picture = prediction.field.crop(picture)
    return resize(picture, max(1, round(height * picture.shape[1] / len(picture))), height).copy()
