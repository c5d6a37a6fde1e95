-- Each study's patients by sex, race and ethnicity.
WITH enrolled AS (
    SELECT study, patient_key, sex, race, ethnicity
    FROM (SELECT DISTINCT study, patient_key FROM pairs) JOIN people USING (patient_key)
),
described AS (
    SELECT study, patient_key, 'sex' AS characteristic, sex AS category FROM enrolled
    UNION ALL SELECT study, patient_key, 'race', race FROM enrolled
    UNION ALL SELECT study, patient_key, 'ethnicity', ethnicity FROM enrolled
)
SELECT study, characteristic, coalesce(category, 'unknown') AS category, count(patient_key) AS patients
FROM described
GROUP BY ALL
ORDER BY study, characteristic DESC, patients DESC, category
