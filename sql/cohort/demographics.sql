-- The sex and race of each patient in one study's pairs.
SELECT patient_key, coalesce(sex, 'unknown') AS sex, coalesce(race, 'unknown') AS race
FROM people SEMI JOIN pairs USING (patient_key)
ORDER BY patient_key
