-- A data folder that has bought from a default model of 0.1.0 keeps that default.
CREATE TABLE model_used_by_0_1 (model TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
INSERT INTO model_used_by_0_1 SELECT DISTINCT queue || '/' || subqueue FROM job WHERE type = 'painting.generate';
