-- The hashes of pictures converted to another format. A row is written before its file, as a result's is.
CREATE TABLE conversion (
    sha256 TEXT NOT NULL,
    painting INTEGER NOT NULL,
    PRIMARY KEY (sha256, painting)
) STRICT, WITHOUT ROWID;
CREATE INDEX conversion_painting ON conversion (painting);

-- The paintings that may replace only their own client's pictures.
CREATE TABLE own_only (
    painting INTEGER PRIMARY KEY,
    client TEXT NOT NULL
) STRICT;

-- A repeated MCP call can deliver these again.
INSERT INTO own_only SELECT painting.number, client FROM job JOIN painting ON painting.job = job.number
    WHERE key GLOB 'mcp-*' AND length(key) > 68;

CREATE TRIGGER painting_files_removed AFTER DELETE ON painting BEGIN
    DELETE FROM conversion WHERE painting = old.number;
    DELETE FROM own_only WHERE painting = old.number;
END;
