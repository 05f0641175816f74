-- Format 3. docs/reference/project-format.md describes each column.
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
    kept_areas TEXT NOT NULL DEFAULT '[]',
    procedure TEXT NOT NULL DEFAULT '',
    place INTEGER NOT NULL DEFAULT 0,
    decoding INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX recordings_by_procedure ON recordings (procedure, place);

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
    jar TEXT NOT NULL DEFAULT '',
    custom TEXT NOT NULL DEFAULT '{}',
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
    reviewer TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT ''
);
CREATE INDEX marks_by_recording ON marks (recording, first);
CREATE INDEX marks_by_lesion ON marks (lesion);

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

-- A procedure has a row only once something has been said of it.
CREATE TABLE procedures (
    uuid TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    reader TEXT NOT NULL,
    done INTEGER NOT NULL,
    boston REAL,
    note TEXT NOT NULL,
    custom TEXT NOT NULL
);

-- Not an edit, like `locations`.
CREATE TABLE clocks (
    recording TEXT PRIMARY KEY,
    frame_count INTEGER NOT NULL,
    seconds REAL NOT NULL,
    decoding INTEGER NOT NULL,
    steps BLOB NOT NULL
);

CREATE TABLE custom_fields (
    scope TEXT NOT NULL CHECK (scope IN ('lesion', 'procedure')),
    name TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('text', 'number', 'list')),
    choices TEXT NOT NULL,
    place INTEGER NOT NULL,
    names INTEGER NOT NULL,
    PRIMARY KEY (scope, name)
);

CREATE TABLE assignments (
    recording TEXT NOT NULL REFERENCES recordings DEFERRABLE INITIALLY DEFERRED,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    PRIMARY KEY (recording, first)
);

CREATE TABLE readings (
    reading INTEGER NOT NULL CHECK (reading IN (1, 2)),
    recording TEXT NOT NULL REFERENCES recordings DEFERRABLE INITIALLY DEFERRED,
    readers TEXT NOT NULL,
    limited INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (recording, reading)
);

CREATE TABLE reading_lesions (
    reading INTEGER NOT NULL,
    recording TEXT NOT NULL,
    lesion TEXT NOT NULL,
    number INTEGER NOT NULL,
    record TEXT NOT NULL,
    passages TEXT NOT NULL,
    PRIMARY KEY (recording, reading, lesion),
    FOREIGN KEY (recording, reading) REFERENCES readings DEFERRABLE INITIALLY DEFERRED
);

CREATE TABLE reading_frames (
    reading INTEGER NOT NULL,
    recording TEXT NOT NULL,
    frame INTEGER NOT NULL,
    seconds REAL NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    state TEXT NOT NULL,
    origin TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    model TEXT NOT NULL,
    blind INTEGER NOT NULL,
    PRIMARY KEY (recording, reading, frame),
    FOREIGN KEY (recording, reading) REFERENCES readings DEFERRABLE INITIALLY DEFERRED
) WITHOUT ROWID;

CREATE TABLE reading_masks (
    reading INTEGER NOT NULL,
    recording TEXT NOT NULL,
    frame INTEGER NOT NULL,
    lesion TEXT NOT NULL,
    x INTEGER NOT NULL,
    y INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    area INTEGER NOT NULL,
    bits BLOB NOT NULL,
    PRIMARY KEY (recording, reading, frame, lesion),
    FOREIGN KEY (recording, reading, frame) REFERENCES reading_frames DEFERRABLE INITIALLY DEFERRED
);

CREATE TABLE decisions (
    recording TEXT NOT NULL REFERENCES recordings DEFERRABLE INITIALLY DEFERRED,
    subject TEXT NOT NULL,
    choice TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    PRIMARY KEY (recording, subject)
);
