-- Each eye's diagnosis: a proxy from codes and fields of any date, unless a clinician's label gives it.
WITH coded AS (
    SELECT
        patient_key,
        coalesce(
            eye,
            -- Where the eye's digit stands depends on the code's family.
            CASE regexp_extract(code, '^(?:H400\d|H401[1-5]|H402[1-4]|H408[1-4]|H40[3-6]|H4723)([12])', 1)
                WHEN '1' THEN 'OD' WHEN '2' THEN 'OS' ELSE 'OU'
            END
        ) AS eye,
        NOT regexp_matches(code, '^(H400|3650|Z83511|V1911)') AS is_glaucoma
    FROM raw_diagnoses
    WHERE set_aside IS NULL AND system = 'ICD' AND regexp_matches(code, '^(H40|H42|Q150|365|7432|H4723|37714|Z83511|V1911)')
),
judged AS (FROM photo_sap WHERE exclusion IS NULL AND is_abnormal IS NOT NULL),
fields AS (
    SELECT patient_key, eye, bool_or(is_abnormal) AS any_abnormal, min(date) FILTER (is_confirmed) AS defect_date
    FROM (
        SELECT *, is_abnormal AND lead(is_abnormal) OVER visits AND lead(date) OVER visits > date AS is_confirmed
        FROM judged
        WINDOW visits AS (PARTITION BY patient_key, eye ORDER BY date, time_s NULLS FIRST, content)
    )
    GROUP BY ALL
),
codes AS (
    SELECT patient_key, sides.eye, bool_or(is_glaucoma) AS has_glaucoma_code
    FROM coded JOIN (VALUES ('OD'), ('OS')) sides(eye) ON coded.eye IN (sides.eye, 'OU')
    GROUP BY ALL
),
eyes AS (SELECT patient_key, unnest(['OD', 'OS']) AS eye FROM people WHERE is_tested)
SELECT
    patient_key,
    eye,
    coalesce(labels.diagnosis, CASE
        WHEN NOT $has_diagnoses_feed THEN 'unclassified'
        WHEN has_glaucoma_code AND defect_date IS NOT NULL THEN 'glaucoma'
        WHEN has_glaucoma_code IS NOT NULL THEN 'suspect'
        WHEN NOT any_abnormal AND patient_key NOT IN (SELECT patient_key FROM coded) THEN 'normal'
        ELSE 'unclassified'
    END) AS diagnosis,
    CASE WHEN labels.diagnosis IS NULL AND has_glaucoma_code
        THEN (defect_date - INTERVAL 6 MONTH)::DATE
    END AS suspect_before
FROM eyes
LEFT JOIN codes USING (patient_key, eye)
LEFT JOIN fields USING (patient_key, eye)
LEFT JOIN labels USING (patient_key, eye)
