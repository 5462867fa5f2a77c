-- A painting whose pictures are not all that was asked for, with how many of them.
CREATE TABLE shortfall (
    painting INTEGER PRIMARY KEY,
    wrong_size INTEGER NOT NULL,
    missing INTEGER NOT NULL,
    flagged INTEGER NOT NULL,
    size_note TEXT NOT NULL
) STRICT;

CREATE TRIGGER shortfall_removed AFTER DELETE ON painting BEGIN
    DELETE FROM shortfall WHERE painting = old.number;
END;
