-- A digest of the latest try as the app spelt it, which no change of an alias or a default model alters.
ALTER TABLE app_request ADD COLUMN spelling TEXT;
CREATE INDEX app_request_spelling ON app_request (app, spelling, answered_at);
