-- Each patient with a code that excludes them, whatever its date or eye. A code that cannot be read excludes too.
WITH given AS (
    SELECT 'diagnoses' AS feed, patient_key, CASE WHEN set_aside IS NULL THEN code END AS code FROM raw_diagnoses
    UNION
    SELECT 'procedures', patient_key, CASE WHEN set_aside IS NULL THEN code END FROM raw_procedures
),
matched AS (
    SELECT feed, code, codes."group"
    FROM (SELECT DISTINCT feed, code FROM given)
    JOIN codes USING (feed)
    WHERE regexp_matches(code, '^(' || codes.prefix || ')')
      AND NOT coalesce(regexp_matches(code, '^(' || codes.unless || ')'), false)
)
SELECT DISTINCT patient_key, coalesce(matched."group", 'unreadable code') AS "group"
FROM given
LEFT JOIN matched USING (feed, code)
WHERE patient_key IS NOT NULL AND (code IS NULL OR matched."group" IS NOT NULL)
ORDER BY ALL
