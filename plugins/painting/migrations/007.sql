-- The stored file that stands for a photo's URL. A row keeps no file: the paintings that were made from it do.
CREATE TABLE url_copy (
    url_sha256 TEXT PRIMARY KEY,  -- not the text, which may hold a password or a signature
    image BLOB NOT NULL
) STRICT, WITHOUT ROWID;
