-- A batch that took a file from another batch holds it against every picture that had been asked for by then.
CREATE TABLE hold (
    destination TEXT PRIMARY KEY,
    batch TEXT NOT NULL,
    since INTEGER NOT NULL  -- a job's number
) STRICT, WITHOUT ROWID;
-- Its row has changed since, and was left out of the last run.
ALTER TABLE cell ADD COLUMN outdated INTEGER NOT NULL DEFAULT 0;
