"""Draws resources/icon.png: an endoscope's octagon round an outlined polyp."""

from pathlib import Path

from PIL import Image, ImageDraw

if __name__ == "__main__":
    icon = Image.new("RGBA", (1024, 1024))
    draw = ImageDraw.Draw(icon)
    draw.rounded_rectangle((32, 32, 992, 992), 200, "#14171c")
    draw.regular_polygon((512, 512, 410), 8, fill="#c9584e")
    draw.ellipse((250, 250, 520, 500), "#7a2a29")
    draw.ellipse((430, 450, 780, 770), "#f2a08e", "#00e5ff", 48)
    path = Path(__file__).parents[1] / "resources/icon.png"
    icon.resize((256, 256), Image.Resampling.LANCZOS).save(path, optimize=True)
