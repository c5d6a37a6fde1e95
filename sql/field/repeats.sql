-- Consecutive usable fields of one eye, on different days and at most $max_days apart.
SELECT * FROM (
    SELECT
        patient_key, part, slot, age_years AS sap_age_years,
        lag(part) OVER visits AS first_part,
        lag(slot) OVER visits AS first_slot,
        lag(age_years) OVER visits AS first_sap_age_years,
        date - lag(date) OVER visits AS gap_days,
        date, content
    FROM field_sap
    WHERE exclusion IS NULL AND split = 'test'
    WINDOW visits AS (PARTITION BY patient_key, eye ORDER BY date, time_s, content)
)
WHERE gap_days BETWEEN 1 AND $max_days
ORDER BY date, content
