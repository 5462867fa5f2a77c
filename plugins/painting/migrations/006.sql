-- The takes of a picture, each a painting with the picture's identity. `known` and the cells name the chosen one.
-- A picture has no row here until it is first judged or redone.
CREATE TABLE take (
    painting INTEGER PRIMARY KEY,
    picture INTEGER NOT NULL,  -- the painting of its first take
    number INTEGER NOT NULL,
    verdict TEXT CHECK (verdict = 'kept' OR verdict = 'rejected'),
    redo INTEGER,  -- on the chosen take: the one that is to follow it once it is stored
    -- The batch for which it was last redone or kept, and a job number that says when.
    batch TEXT,
    claim INTEGER,
    UNIQUE (picture, number)
) STRICT;
CREATE INDEX take_redo ON take (redo) WHERE redo IS NOT NULL;

-- The painting that says how a cell stands: its redo if one was asked for, and otherwise its chosen take.
CREATE VIEW cell_standing AS SELECT cell.batch, painting.number AS painting, job FROM cell
    LEFT JOIN take ON take.painting = cell.painting CROSS JOIN painting ON painting.number = coalesce(redo, cell.painting);

-- Every take of every cell.
CREATE VIEW cell_take AS SELECT cell.batch, painting.number AS painting, job FROM cell
    LEFT JOIN take AS chosen ON chosen.painting = cell.painting LEFT JOIN take USING (picture)
    CROSS JOIN painting ON painting.number = coalesce(take.painting, cell.painting);

DROP TRIGGER painting_removed;
CREATE TRIGGER painting_removed AFTER DELETE ON painting BEGIN
    DELETE FROM known WHERE identity = old.identity AND painting = old.number;
    DELETE FROM take WHERE painting = old.number;
    UPDATE take SET redo = NULL WHERE redo = old.number;
END;

-- The options of the batch's last run, as MessagePack.
ALTER TABLE batch ADD COLUMN recipe BLOB;

-- The size that a picture is given on delivery, as WxH.
ALTER TABLE cell ADD COLUMN fit TEXT NOT NULL DEFAULT '';
ALTER TABLE delivery ADD COLUMN fit TEXT NOT NULL DEFAULT '';
-- A job number that says how new the picture in this file is. 0.1.0's go by their painting's number.
ALTER TABLE delivery ADD COLUMN claim INTEGER;

CREATE TABLE upgrade (last_painting INTEGER NOT NULL) STRICT;  -- the last that 0.1.0 made
INSERT INTO upgrade SELECT coalesce(max(number), 0) FROM painting;
