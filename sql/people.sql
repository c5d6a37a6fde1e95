-- Everyone who is tested or listed. Birth dates come from the patients feed, or from the tests if there is none.
WITH mentions AS (
    SELECT patient_key, loose_key, split, birth_date, sex, race, ethnicity, true AS is_listed
    FROM raw_patients WHERE set_aside IS NULL
    UNION ALL BY NAME
    SELECT patient_key, loose_key, split, birth_date, year(date) - age_years AS birth_year, true AS is_tested
    FROM (
        SELECT patient_key, loose_key, split, birth_date, date, age_years, set_aside FROM raw_sap
        UNION ALL SELECT patient_key, loose_key, split, birth_date, date, age_years, set_aside FROM raw_rnfl
        UNION ALL SELECT patient_key, loose_key, split, birth_date, date, age_years, set_aside FROM raw_mrw
        UNION ALL SELECT patient_key, loose_key, split, birth_date, date, age_years, set_aside FROM raw_photos
    )
    WHERE set_aside IS NULL
),
merged AS (
    SELECT
        patient_key,
        min(loose_key) AS loose_key,
        min(split) AS split,
        min(birth_date) AS birth_date,
        -- Ages that disagree by years betray two people under one id, as two birth dates do.
        coalesce(min(birth_date) < max(birth_date), false)
            OR coalesce(max(birth_year) - min(birth_year) > 2, false) AS has_two_births,
        CASE WHEN min(sex) = max(sex) THEN min(sex) END AS sex,
        min(race) AS race,
        min(ethnicity) AS ethnicity,
        bool_or(is_listed) IS NOT NULL AS is_listed,
        bool_or(is_tested) IS NOT NULL AS is_tested
    FROM mentions
    GROUP BY patient_key
)
SELECT
    -- Race and ethnicity are free text, and a rare wording could name someone.
    * EXCLUDE (is_listed) REPLACE (
        if(race IS NULL OR sum(is_tested::INT) OVER (PARTITION BY race) >= $min_group_patients,
            race, 'smaller groups') AS race,
        if(ethnicity IS NULL OR sum(is_tested::INT) OVER (PARTITION BY ethnicity) >= $min_group_patients,
            ethnicity, 'smaller groups') AS ethnicity
    ),
    is_listed OR NOT $has_patients_feed AS is_known,
    patient_key IN (SELECT patient_key FROM code_groups) AS has_other_disease
FROM merged
