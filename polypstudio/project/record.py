"""The lesion record's fields, and the lists that a project starts with."""

LABELS = {
    "segment": "Segment",
    "size_mm": "Size (mm)",
    "paris": "Paris",
    "nice": "NICE",
    "jnet": "JNET",
    "histology": "Histology",
    "dysplasia": "Dysplasia",
    "removal": "Removal",
    "note": "Note",
}

CHOICES = {
    field: tuple(values.split(", "))
    for field, values in {
        "segment": "terminal ileum, ileocaecal valve, caecum, ascending, hepatic flexure, "
        "transverse, splenic flexure, descending, sigmoid, rectum, anastomosis",
        "paris": "0-Ip, 0-Isp, 0-Is, 0-IIa, 0-IIb, 0-IIc, 0-IIa+IIc, 0-IIc+IIa, 0-IIa+Is, 0-III",
        "nice": "1, 2, 3",
        "jnet": "1, 2A, 2B, 3",
        "histology": "tubular adenoma, tubulovillous adenoma, villous adenoma, hyperplastic, "
        "sessile serrated lesion, traditional serrated adenoma, adenocarcinoma, inflammatory, "
        "normal mucosa, other, pending, not retrieved",
        "dysplasia": "none, low grade, high grade",
        "removal": "none, biopsy, cold forceps, cold snare, hot snare, EMR, ESD",
    }.items()
}

MAX_SIZE_MM = 300

SAME_LESION_SECONDS = 20.0
"""After this long without a mask, what comes next is taken to be another lesion."""

COLOURS = ("#76ff03", "#2962ff", "#ffffff", "#d500f9", "#00a152", "#ffea00", "#b388ff", "#1de9b6")
"""Away from mucosa's reds and from the model's cyan. The first four also differ in lightness."""
