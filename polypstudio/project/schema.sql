-- Format 2. docs/project-format.md describes each column.
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE recordings (
    uuid TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    fingerprint TEXT NOT NULL UNIQUE,
    content_size INTEGER NOT NULL,
    frame_count INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    stills INTEGER NOT NULL,
    field_of_view TEXT,
    hidden_areas TEXT NOT NULL,
    patient TEXT NOT NULL,
    split TEXT NOT NULL CHECK (split IN ('', 'train', 'validation', 'test')),
    kept_areas TEXT NOT NULL DEFAULT '[]'
);

-- Apart from `recordings`, because relinking and moving about are not edits and are never undone.
CREATE TABLE locations (
    recording TEXT PRIMARY KEY,
    relative_path TEXT,
    absolute_path TEXT NOT NULL,
    position INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE lesions (
    uuid TEXT PRIMARY KEY,
    recording TEXT NOT NULL REFERENCES recordings DEFERRABLE INITIALLY DEFERRED,
    number INTEGER NOT NULL,
    colour TEXT NOT NULL,
    segment TEXT NOT NULL,
    size_mm REAL,
    paris TEXT NOT NULL,
    nice TEXT NOT NULL,
    jnet TEXT NOT NULL,
    histology TEXT NOT NULL,
    dysplasia TEXT NOT NULL,
    removal TEXT NOT NULL,
    note TEXT NOT NULL,
    UNIQUE (recording, number)
);

CREATE TABLE frames (
    recording TEXT NOT NULL REFERENCES recordings DEFERRABLE INITIALLY DEFERRED,
    frame INTEGER NOT NULL,
    seconds REAL NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    state TEXT NOT NULL,
    origin TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    model TEXT NOT NULL,
    blind INTEGER NOT NULL,
    PRIMARY KEY (recording, frame)
) WITHOUT ROWID;

CREATE TABLE masks (
    recording TEXT NOT NULL,
    frame INTEGER NOT NULL,
    lesion TEXT NOT NULL REFERENCES lesions DEFERRABLE INITIALLY DEFERRED,
    origin TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    x INTEGER NOT NULL,
    y INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    area INTEGER NOT NULL,
    bits BLOB NOT NULL,
    PRIMARY KEY (recording, frame, lesion),
    FOREIGN KEY (recording, frame) REFERENCES frames DEFERRABLE INITIALLY DEFERRED
);
CREATE INDEX masks_by_lesion ON masks (lesion, frame);

CREATE TABLE marks (
    uuid TEXT PRIMARY KEY,
    recording TEXT NOT NULL REFERENCES recordings DEFERRABLE INITIALLY DEFERRED,
    kind TEXT NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    best INTEGER NOT NULL,
    lesion TEXT REFERENCES lesions DEFERRABLE INITIALLY DEFERRED,
    reviewer TEXT NOT NULL
);
CREATE INDEX marks_by_recording ON marks (recording, first);

CREATE TABLE terms (field TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (field, value));

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    tool TEXT NOT NULL,
    recording TEXT,
    frame INTEGER,
    rows_changed INTEGER NOT NULL
);
