-- The batch for which the file was written. NULL if that was not recorded.
ALTER TABLE delivery ADD COLUMN batch TEXT;
