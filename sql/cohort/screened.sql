-- Every record of a feed with the first reason, if any, that excludes it. Nothing is deleted.
-- `ruled` comes from the feed's own rules, which give `fault`, `preference`, `signature` and `rest`, a hash of
-- the values that `content` leaves out, so that no tie falls to the order of files or rows.
WITH issuers AS (SELECT issuer, count(*) AS records FROM ruled WHERE issuer IS NOT NULL GROUP BY issuer),
usual_issuer AS (SELECT issuer FROM issuers WHERE 2 * records > (SELECT sum(records) FROM issuers)),
compared AS (
    SELECT
        ruled.*,
        ruled.birth_date AS own,
        CASE WHEN $compare_birth_dates AND NOT has_two_births THEN people.birth_date END AS theirs,
        -- A birth date that is known only to the year or the month is written as its first or last day.
        own = theirs
            OR (year(own) = year(theirs) AND (strftime(own, '%m%d') IN ('0101', '1231')
                OR strftime(theirs, '%m%d') IN ('0101', '1231')))
            OR (last_day(own) = last_day(theirs) AND (1 IN (day(own), day(theirs)) OR last_day(own) IN (own, theirs)))
            AS has_same_birth,
        ruled.issuer <> people.issuer AS has_other_issuer,
        -- Devices name the issuer in their own ways, so two names alone prove nothing.
        has_two_issuers AND ruled.issuer NOT IN (FROM usual_issuer) AND ruled.issuer IS NOT NULL AS has_odd_issuer
    FROM ruled LEFT JOIN people USING (patient_key)
),
-- Another person's record is out first, so that it cannot displace the patient's own as a duplicate.
records AS (
    SELECT * REPLACE (coalesce(set_aside, CASE
        WHEN NOT has_same_birth OR coalesce(has_other_issuer, has_odd_issuer AND has_same_birth IS NULL)
        THEN 'other_person'
    END) AS set_aside)
    FROM compared
),
-- Only a record with another of its eye and day can be a copy or a spare circle. The rest are spared the sorting.
busy_days AS (SELECT patient_key, eye, date FROM records GROUP BY ALL HAVING count(*) > 1),
rivals AS (FROM records SEMI JOIN busy_days USING (patient_key, eye, date)),
exams AS (
    SELECT
        patient_key, eye, date, time_s, device,
        arg_min(diameter_mm, (abs(diameter_mm - $circle_mm), diameter_mm)) AS nearest_mm
    FROM rivals
    WHERE set_aside IS NULL AND diameter_mm IS NOT NULL AND fault IS DISTINCT FROM 'scan_type'
        -- Without a time, one day's circles may be separate tries, and a failed one must not hide the next.
        AND (time_s IS NOT NULL OR fault IS NULL)
    GROUP BY ALL
),
copies AS (
    SELECT
        records.*,
        nearest_mm,
        -- The same values on one day are one test, unless each copy has its own time of day.
        row_number() OVER same_values > 1
            AND (records.time_s IS NULL OR $match_on_pixels OR records.time_s = lag(records.time_s) OVER same_values)
            AS is_copy
    FROM rivals records
    LEFT JOIN exams
        ON exams.patient_key = records.patient_key AND exams.eye = records.eye AND exams.date = records.date
        AND exams.time_s IS NOT DISTINCT FROM records.time_s AND exams.device = records.device
    WINDOW same_values AS (
        PARTITION BY records.patient_key, content, set_aside
        ORDER BY records.time_s NULLS LAST, preference DESC, abs(diameter_mm - $circle_mm), fault NULLS LAST,
            carried IS NULL, rest, carried
    )
),
tests AS (
    SELECT
        *,
        -- One real time of day is one test, though it was segmented twice. A usable copy is kept first.
        is_copy OR (time_s IS NOT NULL AND NOT $match_on_pixels AND row_number() OVER (
            PARTITION BY patient_key, eye, date, time_s, device, set_aside, is_copy,
                round(coalesce(diameter_mm, nearest_mm), 1)
            ORDER BY fault IS NOT NULL, preference DESC, content, carried IS NULL, rest, carried
        ) > 1) AS is_duplicate
    FROM copies
    UNION ALL
    SELECT records.*, NULL AS nearest_mm, false AS is_copy, false AS is_duplicate
    FROM records ANTI JOIN busy_days USING (patient_key, eye, date)
),
shared AS (
    SELECT signature FROM records WHERE set_aside IS NULL AND signature IS NOT NULL
    GROUP BY signature HAVING min(patient_key) < max(patient_key)
),
aged AS (
    SELECT
        tests.* REPLACE (coalesce(
            year(date) - year(people.birth_date)
                - (100 * month(date) + day(date) < 100 * month(people.birth_date) + day(people.birth_date))::INT,
            CASE WHEN set_aside IS NULL THEN floor(age_years) END
        )::INT AS age_years, map_concat(people.carried, tests.carried) AS carried),
        split, validation_part, is_known, has_other_disease, has_two_births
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
        WHEN age_years IS NULL OR age_years > $max_age_years THEN 'age_unknown'
        WHEN age_years < $min_age_years THEN 'under_age'
        WHEN diameter_mm <> nearest_mm THEN 'other_circle'
        ELSE fault
    END AS exclusion
FROM aged
