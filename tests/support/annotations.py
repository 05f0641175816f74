"""Writes annotations as other tools do.

Each of `WRITERS` takes a folder, each frame's polygons as arrays (n, 2), and the frames' size. It
returns what is to be imported. The box formats write each polygon's bounds.
"""

import base64
import csv
import io
import json

import numpy as np
from PIL import Image

from polypengine.masks.shapes import polygon
from tests.support.imports import SIZE, write_json


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def inside(points, size=SIZE):
    patch, mask = polygon(points, size), np.zeros(size[::-1], np.bool_)
    patch.box.crop(mask)[:] = patch.pixels
    return mask


def sides(points):
    return [round(value) for value in (*points.min(axis=0), *points.max(axis=0))]


def png_text(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def runs_of(values):
    """Each run's length and value."""
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    return zip(np.diff([*starts, len(values)]).tolist(), values[starts].tolist(), strict=True)


def coco(folder, frames, size):
    images = [
        {"id": n, "file_name": f"{n}.png", "width": size[0], "height": size[1]} for n in frames
    ]
    annotations = [
        {"image_id": n, "category_id": 1, "segmentation": [points.ravel().tolist()]}
        for n in frames
        for points in frames[n]
    ]
    categories = [{"id": 1, "name": "polyp"}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return write_json(folder / "instances.json", content)


def labelme_shape(points, kind="polygon", label="polyp", **more):
    points = np.reshape(points, (-1, 2)).tolist()
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, **more}


def labelme_file(folder, frame, shapes, size=SIZE, **more):
    content = {"version": "5.8.1", "flags": {}, "shapes": shapes, "imagePath": f"{frame}.png"}
    content |= {"imageData": None, "imageHeight": size[1], "imageWidth": size[0]}
    return write_json(folder / f"{frame}.json", content | more)


def labelme(folder, frames, size):
    for n, polygons in frames.items():
        labelme_file(folder, n, [*map(labelme_shape, polygons)], size)
    return folder


def cvat_polygon(points, more=""):
    text = ";".join(f"{x:.2f},{y:.2f}" for x, y in np.reshape(points, (-1, 2)))
    return f'<polygon {more} occluded="0" points="{text}" z_order="0"></polygon>'


def cvat_mask(mask, more=""):
    rows, columns = np.nonzero(mask)
    patch = mask[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    runs = [0] * int(patch[0, 0]) + [length for length, _ in runs_of(patch.ravel())]
    place = f'left="{columns.min()}" top="{rows.min()}" width="{patch.shape[1]}"'
    return f'<mask {more} rle="{str(runs)[1:-1]}" {place} height="{len(patch)}"></mask>'


def cvat_file(path, body, meta="<job></job>"):
    head = '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>'
    return write_text(path, f"{head}<meta>{meta}</meta>\n{body}</annotations>")


def cvat_images(folder, frames, size, shape=cvat_polygon):
    images = [
        f'<image id="{n}" name="{n}.png" width="{size[0]}" height="{size[1]}">'
        + "".join(shape(points, 'label="polyp" source="manual"') for points in polygons)
        + "</image>\n"
        for n, polygons in frames.items()
    ]
    return cvat_file(folder / "annotations.xml", "".join(images))


def cvat_masks(folder, frames, size):
    return cvat_images(folder, frames, size, lambda at, more: cvat_mask(inside(at, size), more))


def cvat_video(folder, frames, size):
    tracks = [
        f'<track id="{track}" label="polyp" source="manual">'
        + "\n".join(
            cvat_polygon(polygons[track], f'frame="{n}" keyframe="1" outside="0"')
            for n, polygons in frames.items()
            if len(polygons) > track
        )
        + "</track>"
        for track in range(max(map(len, frames.values())))
    ]
    sized = f"<original_size><width>{size[0]}</width><height>{size[1]}</height></original_size>"
    meta = f"<job><mode>interpolation</mode></job>{sized}"
    return cvat_file(folder / "annotations.xml", "".join(tracks), meta)


def yolo_line(points, size=SIZE, number=0):
    shares = np.reshape(points, (-1, 2)) / size
    return f"{number} " + " ".join(f"{share:.6f}" for share in shares.flat)


def yolo(folder, frames, size):
    write_text(folder / "data.yaml", "train: images/train\nnames:\n  0: polyp\n")
    for n, polygons in frames.items():
        lines = [yolo_line(points, size) + "\n" for points in polygons]
        write_text(folder / f"labels/train/{n}.txt", "".join(lines))
    return folder


def yolo_boxes(folder, frames, size):
    def centred(points):
        return [(points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0)]

    return yolo(folder, {n: [*map(centred, polygons)] for n, polygons in frames.items()}, size)


def voc_object(points, more=""):
    left, top, right, bottom = sides(points)
    box = f"<xmin>{left + 1}</xmin><ymin>{top + 1}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
    return f"<object><name>polyp</name><bndbox>{box}</bndbox>{more}</object>"


def voc(folder, frames, size, write=voc_object):
    sized = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    for n, polygons in frames.items():
        body = f"<filename>{n}.png</filename>{sized}{''.join(map(write, polygons))}"
        write_text(folder / f"Annotations/{n}.xml", f"<annotation>{body}</annotation>")
    return folder


def voc_polygons(folder, frames, size):
    def write(points):
        pairs = (f"<x{i}>{x}</x{i}><y{i}>{y}</y{i}>" for i, (x, y) in enumerate(points + 0.5, 1))
        return voc_object(points, f"<polygon>{''.join(pairs)}</polygon>")

    return voc(folder, frames, size, write)


def class_masks(folder, frames, size):
    legend = "# label:color_rgb:parts:actions\nbackground:0,0,0::\npolyp:250,50,83::\n"
    write_text(folder / "labelmap.txt", legend)
    for n, polygons in frames.items():
        objects = np.zeros(size[::-1], np.uint8)
        for number, points in enumerate(polygons, 1):
            objects[inside(points, size)] = number
        classes = (objects > 0)[..., None] * np.array([250, 50, 83], np.uint8)
        for name, pixels in (("SegmentationClass", classes), ("SegmentationObject", objects)):
            (folder / name).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(folder / name / f"{n}.png")
    return folder


def via_region(points):
    across, down = points.T.tolist()
    shape = {"name": "polygon", "all_points_x": across, "all_points_y": down}
    return {"shape_attributes": shape, "region_attributes": {"type": "polyp"}}


def via_images(frames, regions=list):
    return {
        f"{n}.png512": {"filename": f"{n}.png", "regions": regions(map(via_region, polygons))}
        for n, polygons in frames.items()
    }


def via_1(folder, frames, size):
    return write_json(folder / "via.json", via_images(frames, lambda some: dict(enumerate(some))))


def via_2(folder, frames, size):
    project = {"_via_settings": {}, "_via_img_metadata": via_images(frames)}
    return write_json(folder / "via.json", project)


def via_csv(folder, frames, size):
    table = csv.writer(text := io.StringIO())
    table.writerow(["filename", "file_attributes", "region_shape_attributes", "region_attributes"])
    for n, polygons in frames.items():
        for region in [*map(via_region, polygons)] or [{"shape": {}, "attributes": {}}]:
            table.writerow([f"{n}.png", "{}", *map(json.dumps, region.values())])
    return write_text(folder / "via.csv", text.getvalue())


def via_3_project(files, regions):
    """``files`` are names by id, and a region is a file's id, its times and its shape."""
    return {
        "project": {},
        "attribute": {"1": {"aname": "Class", "options": {"0": "snare", "1": "polyp"}}},
        "file": {
            n: {"fname": name, "type": 2 if ".png" in name else 4} for n, name in files.items()
        },
        "metadata": {
            f"{n}_{place}": {"vid": str(n), "z": times, "xy": shape, "av": {"1": "1"}}
            for place, (n, times, shape) in enumerate(regions)
        },
        "view": {n: {"fid_list": [n]} for n in files},
    }


def via_3(folder, frames, size):
    regions = [(n, [], [7, *points.ravel().tolist()]) for n in frames for points in frames[n]]
    return write_json(folder / "via.json", via_3_project({n: f"{n}.png" for n in frames}, regions))


def studio_result(kind, size=SIZE, **value):
    sizes = {"original_width": size[0], "original_height": size[1]}
    return {"type": kind, "value": {**value, kind: ["Polyp"]}, **sizes}


def studio_polygon(points, size=SIZE):
    shares = np.reshape(points, (-1, 2)) / size
    return studio_result("polygonlabels", size, points=(100 * shares).tolist())


def studio_brush(points, size=SIZE):
    opacity = inside(points, size).ravel() * np.uint8(255)
    bits = f"{4 * len(opacity):032b}00111" + "0010" + "0011" + "0111" + "1111"
    for length, value in runs_of(opacity):
        for start in range(0, 4 * length, 2**16):
            bits += f"111{min(4 * length - start, 2**16) - 1:016b}{value:08b}"
    packed = np.packbits(np.frombuffer(bits.encode(), np.uint8) == ord("1")).tolist()
    return studio_result("brushlabels", size, format="rle", rle=packed)


def studio_task(name, results, **more):
    data = {"image": f"/data/upload/3/0a1b2c3d-{name}"}
    return {"annotations": [{"completed_by": 1, "result": results}], "data": data} | more


def label_studio(folder, frames, size, result=studio_polygon):
    tasks = [studio_task(f"{n}.png", [result(at, size) for at in frames[n]]) for n in frames]
    return write_json(folder / "project-3.json", tasks)


def label_studio_brush(folder, frames, size):
    return label_studio(folder, frames, size, studio_brush)


def kvasir(folder, frames, size):
    def box(points):
        names = ("label", "xmin", "ymin", "xmax", "ymax")
        return dict(zip(names, ["polyp", *sides(points)], strict=True))

    images = {
        n: {"height": size[1], "width": size[0], "bbox": [*map(box, frames[n])]} for n in frames
    }
    return write_json(folder / "kavsir_bboxes.json", images)


def kvasir_tables(folder, frames, size):
    for n, polygons in frames.items():
        rows = ["polyp,{},{},{},{}\n".format(*sides(points)) for points in polygons]
        write_text(folder / f"bbox/{n}.csv", "".join(["class_name,xmin,ymin,xmax,ymax\n", *rows]))
    return folder


def ld_polyp_video(folder, frames, size):
    for n, polygons in frames.items():
        lines = ["{} {} {} {}\n".format(*sides(points)) for points in polygons]
        write_text(folder / f"{n:04d}.txt", "".join([f"{len(lines)}\n", *lines]))
    return folder


OUTLINE_WRITERS = [
    *(coco, labelme, cvat_images, cvat_masks, cvat_video, yolo, voc_polygons, class_masks),
    *(via_1, via_2, via_csv, via_3, label_studio, label_studio_brush),
]
BOX_WRITERS = [yolo_boxes, voc, kvasir, kvasir_tables, ld_polyp_video]
WRITERS = OUTLINE_WRITERS + BOX_WRITERS
