-- Each patient with a code that excludes them, whatever its date or eye. A code that cannot be read excludes too.
WITH given AS (
    SELECT DISTINCT patient_key, system, CASE WHEN set_aside IS NULL THEN code END AS code
    FROM (FROM raw_diagnoses UNION ALL FROM raw_procedures)
    WHERE set_aside IS DISTINCT FROM 'no_code'
),
matched AS (
    SELECT system, code, codes."group"
    FROM (SELECT DISTINCT system, code FROM given)
    JOIN codes USING (system)
    WHERE regexp_matches(code, '^(' || codes.prefix || ')')
      AND NOT coalesce(regexp_matches(code, '^(' || codes.unless || ')'), false)
)
SELECT DISTINCT patient_key, coalesce(matched."group", 'unreadable code') AS "group"
FROM given
LEFT JOIN matched USING (system, code)
WHERE patient_key IS NOT NULL AND (code IS NULL OR matched."group" IS NOT NULL)
ORDER BY ALL
