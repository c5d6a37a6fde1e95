-- One feed's codes of systems that the list of excluded codes has no entry for, and how far they blind it.
WITH coded AS (
    SELECT patient_key, file, system, system IN (SELECT system FROM codes) AS is_covered
    FROM records WHERE set_aside IS NULL
),
patients AS (SELECT bool_or(is_covered) AS is_seen FROM coded GROUP BY patient_key)
SELECT
    system,
    count(*) AS codes,
    (SELECT count(*) FROM patients) AS patients,
    (SELECT count(*) FROM patients WHERE NOT is_seen) AS unseen_patients,
    (SELECT min(file) FROM (SELECT file FROM coded GROUP BY file HAVING avg(is_covered::INT) < 0.5)) AS blind_file
FROM coded
WHERE NOT is_covered
GROUP BY system
ORDER BY system
