-- One feed's records through the rules, in order. Each step takes what the last one left.
WITH steps AS (SELECT unnest($reasons) AS reason, generate_subscripts($reasons, 1) AS step),
fates AS (
    SELECT record_id, patient_key, eye, coalesce(steps.step, len($reasons) + 1) AS leaves_at
    FROM records
    LEFT JOIN steps
        ON steps.reason = coalesce(exclusion, CASE WHEN record_id NOT IN (FROM paired) THEN 'unpaired' END)
),
by_eye AS (SELECT patient_key, eye, max(leaves_at) AS leaves_at FROM fates WHERE eye IS NOT NULL GROUP BY ALL),
leaving AS (
    SELECT leaves_at, count(record_id) AS records, 0 AS eyes, 0 AS patients FROM fates GROUP BY leaves_at
    UNION ALL
    SELECT leaves_at, 0, count(eye), 0 FROM by_eye GROUP BY leaves_at
    UNION ALL
    SELECT leaves_at, 0, 0, count(patient_key)
    FROM (SELECT patient_key, max(leaves_at) AS leaves_at FROM by_eye GROUP BY patient_key) GROUP BY leaves_at
)
SELECT
    $study AS study,
    $feed AS feed,
    step,
    reason,
    coalesce(sum(records) FILTER (leaves_at >= step), 0)::BIGINT AS records_in,
    coalesce(sum(records) FILTER (leaves_at > step), 0)::BIGINT AS records_out,
    coalesce(sum(eyes) FILTER (leaves_at > step), 0)::BIGINT AS eyes,
    coalesce(sum(patients) FILTER (leaves_at > step), 0)::BIGINT AS patients
FROM steps LEFT JOIN leaving ON true
GROUP BY step, reason
ORDER BY step
