-- How many of the tested patients the diagnoses and the procedures reach.
WITH tested AS (SELECT * FROM people WHERE is_tested)
SELECT
    (SELECT count(*) FROM tested) AS tested,
    (SELECT count(*) FROM tested SEMI JOIN raw_diagnoses USING (patient_key)) AS diagnosed,
    (SELECT count(*) FROM tested SEMI JOIN raw_procedures USING (patient_key)) AS treated,
    (SELECT count(*) FROM tested WHERE has_two_births) AS two_births
