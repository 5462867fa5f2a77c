-- A pause with a tag holds only the jobs that their handler has given that tag.
ALTER TABLE job ADD COLUMN tag TEXT NOT NULL DEFAULT '';

DROP INDEX job_ready;
CREATE INDEX job_ready ON job (queue, subqueue, type, underway, batch, tag, priority DESC) WHERE state = 'pending';

ALTER TABLE pause RENAME TO old_pause;
CREATE TABLE pause (
    queue TEXT NOT NULL,
    batch TEXT NOT NULL,
    code TEXT NOT NULL,
    message TEXT NOT NULL,
    next_step TEXT NOT NULL,
    token TEXT NOT NULL,
    resumable INTEGER NOT NULL DEFAULT 1,
    tag TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (queue, batch, code, tag)
) STRICT;
INSERT INTO pause SELECT *, '' FROM old_pause ORDER BY rowid;
DROP TABLE old_pause;
