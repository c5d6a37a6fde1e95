-- Each study's patients by sex, race and ethnicity.
WITH enrolled AS (
    SELECT study, coalesce(sex, 'unknown') AS sex, coalesce(race, 'unknown') AS race,
        coalesce(ethnicity, 'unknown') AS ethnicity
    FROM (SELECT DISTINCT study, patient_key FROM pairs)
    JOIN people USING (patient_key)
)
SELECT study, characteristic, category, count(*) AS patients
FROM enrolled UNPIVOT (category FOR characteristic IN (sex, race, ethnicity))
GROUP BY ALL
ORDER BY study, characteristic DESC, patients DESC, category
