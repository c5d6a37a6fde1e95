-- Every record of a feed with the first reason, if any, that excludes it. Nothing is deleted.
-- `records` comes from the feed's own rules, which give `fault`, `preference` and `signature`.
WITH copies AS (
    SELECT
        *,
        -- The same values on one day are one test, unless each copy has its own time of day.
        row_number() OVER same_values > 1
            AND (time_s IS NULL OR $match_on_pixels OR time_s = lag(time_s) OVER same_values) AS is_copy
    FROM records
    WINDOW same_values AS (
        PARTITION BY patient_key, content, set_aside
        ORDER BY time_s NULLS LAST, preference DESC, abs(diameter_mm - $circle_mm), fault NULLS LAST, file, row
    )
),
tests AS (
    SELECT
        *,
        -- One real time of day is one test, though it was segmented twice. A usable copy is kept first.
        is_copy OR (time_s IS NOT NULL AND NOT $match_on_pixels AND row_number() OVER (
            PARTITION BY patient_key, eye, date, time_s, set_aside, is_copy,
                round(coalesce(diameter_mm, $circle_mm), 1)
            ORDER BY fault IS NOT NULL, preference DESC, content
        ) > 1) AS is_duplicate
    FROM copies
),
exams AS (
    SELECT patient_key, eye, date, time_s, min(abs(diameter_mm - $circle_mm)) AS nearest_mm
    FROM records
    WHERE set_aside IS NULL AND diameter_mm IS NOT NULL AND fault IS DISTINCT FROM 'scan_type'
    GROUP BY ALL
),
shared AS (
    SELECT signature FROM records WHERE set_aside IS NULL AND signature IS NOT NULL
    GROUP BY signature HAVING min(patient_key) < max(patient_key)
),
aged AS (
    SELECT
        tests.* REPLACE (coalesce(
            year(date) - year(birth_date)
                - (100 * month(date) + day(date) < 100 * month(birth_date) + day(birth_date))::INT,
            floor(age_years)
        )::INT AS age_years),
        split, is_known, has_other_disease, has_two_births
    FROM tests LEFT JOIN people USING (patient_key)
)
SELECT
    aged.*,
    left(md5(concat_ws('/', aged.patient_key, content, aged.time_s)), 20) AS record_id,
    CASE
        WHEN set_aside IS NOT NULL THEN set_aside
        WHEN aged.date NOT BETWEEN $first_date AND $last_date THEN 'outside_period'
        WHEN is_duplicate THEN 'duplicate'
        WHEN NOT is_known THEN 'unknown_patient'
        WHEN signature IN (FROM shared) THEN 'under_two_patients'
        WHEN has_other_disease THEN 'other_disease'
        WHEN EXISTS (
            FROM excluded
            WHERE excluded.patient_key = aged.patient_key
              AND coalesce(excluded.feed = $feed, true)
              AND coalesce(excluded.eye IN (aged.eye, 'OU'), true)
              AND coalesce(excluded.date = aged.date, true)
        ) THEN 'manual_review'
        WHEN has_two_births THEN 'two_birth_dates'
        WHEN age_years IS NULL THEN 'age_unknown'
        WHEN age_years < $min_age_years THEN 'under_age'
        WHEN abs(diameter_mm - $circle_mm) > nearest_mm THEN 'other_circle'
        ELSE fault
    END AS exclusion
FROM aged
LEFT JOIN exams
    ON exams.patient_key = aged.patient_key AND exams.eye = aged.eye AND exams.date = aged.date
    AND exams.time_s IS NOT DISTINCT FROM aged.time_s
