-- How well the feeds' ids agree. "Near" ids differ only in leading zeros or case.
WITH tested AS (SELECT * FROM people WHERE is_tested),
coded AS (
    SELECT patient_key, loose_key FROM raw_diagnoses WHERE patient_key IS NOT NULL
    UNION SELECT patient_key, loose_key FROM raw_procedures WHERE patient_key IS NOT NULL
)
SELECT
    (SELECT count(*) FROM tested) AS tested,
    (SELECT count(*) FROM tested SEMI JOIN raw_diagnoses USING (patient_key)) AS diagnosed,
    (SELECT count(*) FROM tested WHERE NOT is_known) AS unknown,
    (SELECT count(*) FROM tested SEMI JOIN people
        ON tested.loose_key = people.loose_key AND tested.patient_key <> people.patient_key) AS near_tested,
    (SELECT count(*) FROM (FROM coded ANTI JOIN (FROM people WHERE is_known) USING (patient_key))
        SEMI JOIN (FROM tested WHERE is_known) USING (loose_key)) AS near_coded,
    (SELECT count(*) FROM tested SEMI JOIN raw_procedures USING (patient_key)) AS treated,
    (SELECT count(*) FROM (FROM people ANTI JOIN linked USING (patient_key)) SEMI JOIN linked USING (loose_key))
        AS near_linked,
    (SELECT count(*) FROM tested WHERE has_two_births) AS two_births
