-- A file stays after its row has left a sheet. This is the batch that last had the picture in that file.
ALTER TABLE delivery ADD COLUMN batch TEXT;
CREATE TRIGGER cell_removed AFTER DELETE ON cell BEGIN
    UPDATE delivery SET batch = old.batch WHERE painting = old.painting AND destination = old.destination;
END;
