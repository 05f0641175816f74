"""Tiny data sets with the folders, file names and mask formats of the published ones.

Each writer returns the folder that a user would get from the download. In every set, picture n has
the polyp ``truth(n)``.
"""

import numpy as np
from PIL import Image

from tests.support.scripted import picture, square

NUMBERS = (1, 2, 10)
SUN_SEG_FRAMES = ("a2_ayy_image0001", "a2_ayy_image0002", "a10_ayy_image0001", "a10_ayy_image0002")


def truth(number):
    return square(24, 8 + 4 * number)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=90)


def write_pairs(root, image, mask, numbers=NUMBERS, colour=lambda _: (255, 255, 255), view=0):
    for n in numbers:
        save(root / image.format(n), picture(24, left=8 + 4 * n, view=view))
        if mask:
            save(root / mask.format(n), (truth(n)[..., None] * colour(n)).astype(np.uint8))
    return root


def kvasir(folder):
    root = folder / "Kvasir-SEG"
    write_pairs(root, "images/cju0qkwl{}piu.jpg", "masks/cju0qkwl{}piu.jpg")
    (root / "kavsir_bboxes.json").write_text("{}")
    return root


def clinicdb(folder):
    return write_pairs(folder / "CVC-ClinicDB", "Original/{}.tif", "Ground Truth/{}.tif")


def clinicdb_twice(folder):
    for kind in ("PNG", "TIF"):
        names = (f"{kind}/{role}/{{}}.{kind.lower()}" for role in ("Original", "Ground Truth"))
        write_pairs(folder / "CVC-ClinicDB", *names)
    return folder / "CVC-ClinicDB"


def etis(folder):
    root = folder / "ETIS-LaribPolypDB"
    return write_pairs(root, "ETIS-LaribPolypDB/{}.tif", "Ground Truth/p{}.tif")


def bkai(folder):
    root, colour = folder / "bkai-igh-neopolyp", lambda n: (255, 0, 0) if n % 2 else (0, 255, 0)
    write_pairs(root, "train/train/0a{}f.jpeg", "train_gt/train_gt/0a{}f.jpeg", colour=colour)
    return write_pairs(root, "test/test/9b{}.jpeg", None)


def polypgen(folder):
    root = folder / "PolypGen2021_MultiCenterData_v3"
    write_pairs(root, "data_C1/images_C1/100H00{}.jpg", "data_C1/masks_C1/100H00{}_mask.jpg")
    write_pairs(root, "data_C1/bbox_image_C1/100H00{}_mask_bbox.jpg", None)
    image, mask = "data_C3/images_C3/C3_EndoCV2021_00{}", "data_C3/masks_C3/C3_EndoCV2021_00{}_mask"
    write_pairs(root, f"{image}.jpg", f"{mask}.jpg", NUMBERS[:2], view=1)
    write_pairs(root, f"{image}_.jpg", f"{mask}.jpg", NUMBERS[2:], view=1)
    write_pairs(root, "imagesAll_positive/100H00{}.jpg", None)
    for n in (1, 2):
        clip, name = root / f"sequenceData/positive/seq{n}", f"{n}_endocv2021_positive_{{}}"
        write_pairs(clip, f"images_seq{n}/{name}.jpg", f"masks_seq{n}/{name}_mask.jpg", view=1 + n)
        write_pairs(clip, f"bbox_image_seq{n}/{name}.jpg", None)
        for frame in range(2):
            negative = f"sequenceData/negativeOnly/seq{n}_neg/img{frame}.jpg"
            save(root / negative, picture(view=3 + n))
    return root


def sun_seg(folder):
    root = folder / "SUN-SEG"
    for view, clip in enumerate(
        (
            "TestEasyDataset/Seen/{}/case1_1",
            "TestHardDataset/Seen/{}/case1_2",
            "TrainDataset/{}/case1",
        )
    ):
        for n, frame in enumerate(SUN_SEG_FRAMES):
            name = f"case_M_20181001100941_0U62372100109341_1_005_00{9 - n // 2}-1_{frame}"
            image, mask = (f"{clip.format(kind)}/{name}" for kind in ("Frame", "GT"))
            write_pairs(root, f"{image}.jpg", f"{mask}.png", [n], view=view)
            write_pairs(root, f"{clip.format('Edge')}/{name}.png", None, [n])
    return root
