-- A batch that took a file from another batch's picture holds it against that picture, and against older ones.
CREATE TABLE hold (
    number INTEGER PRIMARY KEY,  -- of a file's holds, the last is in force
    destination TEXT NOT NULL,
    batch TEXT NOT NULL,
    beats INTEGER NOT NULL,  -- the strongest claim that it overrules
    UNIQUE (destination, batch)
) STRICT;
-- Its row has changed since, and was left out of the last run.
ALTER TABLE cell ADD COLUMN outdated INTEGER NOT NULL DEFAULT 0;
