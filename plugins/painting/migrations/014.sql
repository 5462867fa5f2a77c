-- A picture has no claim to a file that `keep`, or another sheet of the same pictures, has given to a different one.
CREATE TABLE displaced (
    picture INTEGER NOT NULL,  -- its first take
    destination TEXT NOT NULL,
    PRIMARY KEY (picture, destination)
) STRICT, WITHOUT ROWID;
-- Its row has changed since, and was left out of the last run.
ALTER TABLE cell ADD COLUMN outdated INTEGER NOT NULL DEFAULT 0;
