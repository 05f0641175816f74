-- From format 2 to format 3: each recording becomes a procedure of its own.
ALTER TABLE recordings ADD COLUMN procedure TEXT NOT NULL DEFAULT '';
ALTER TABLE recordings ADD COLUMN place INTEGER NOT NULL DEFAULT 0;
ALTER TABLE recordings ADD COLUMN decoding INTEGER NOT NULL DEFAULT 1;
UPDATE recordings SET procedure = uuid;
CREATE INDEX recordings_by_procedure ON recordings (procedure, place);
ALTER TABLE lesions ADD COLUMN jar TEXT NOT NULL DEFAULT '';
ALTER TABLE lesions ADD COLUMN custom TEXT NOT NULL DEFAULT '{}';
ALTER TABLE marks ADD COLUMN reason TEXT NOT NULL DEFAULT '';
CREATE INDEX marks_by_lesion ON marks (lesion);

CREATE TABLE procedures (
    uuid TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    reader TEXT NOT NULL,
    done INTEGER NOT NULL,
    boston REAL,
    note TEXT NOT NULL,
    custom TEXT NOT NULL
);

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
