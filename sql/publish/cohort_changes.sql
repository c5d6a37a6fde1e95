-- The pairs and patients that entered or left a study between two publications, by reason.
WITH firsts AS (SELECT record_id, exclusion FROM first_records WHERE exclusion IS DISTINCT FROM 'duplicate'),
seconds AS (SELECT record_id, exclusion FROM second_records WHERE exclusion IS DISTINCT FROM 'duplicate'),
moved AS (
    SELECT
        'left' AS change,
        patient_key,
        patient_key NOT IN (SELECT patient_key FROM new_pairs) AS moves_patient,
        CASE
            WHEN patient_key IN (FROM withdrawn) THEN 'withdrawn'
            WHEN patient_key IN (FROM merged) THEN 'merged with another id'
            WHEN firsts.record_id IS NULL OR seconds.record_id IS NULL THEN 'removed from the exports, or changed'
            WHEN coalesce(firsts.exclusion, seconds.exclusion) IS NOT NULL
                THEN coalesce(firsts.exclusion, seconds.exclusion)
            WHEN first_id IN (SELECT first_id FROM new_pairs) THEN 'paired anew'
            ELSE 'unpaired'
        END AS reason
    FROM (FROM old_pairs ANTI JOIN new_pairs USING (pair_id))
    LEFT JOIN (SELECT DISTINCT ON (record_id) * FROM firsts) firsts ON firsts.record_id = first_id
    LEFT JOIN (SELECT DISTINCT ON (record_id) * FROM seconds) seconds ON seconds.record_id = second_id
    UNION ALL
    SELECT
        'entered',
        patient_key,
        patient_key NOT IN (SELECT patient_key FROM old_pairs),
        CASE
            WHEN patient_key NOT IN (SELECT patient_key FROM old_pairs) THEN 'new patient'
            WHEN first_id IN (SELECT first_id FROM old_pairs) THEN 'paired anew'
            ELSE 'new pair of a known patient'
        END
    FROM new_pairs ANTI JOIN old_pairs USING (pair_id)
),
-- A patient whose pairs moved for several reasons counts once, under the first.
counted AS (SELECT *, reason = min(reason) OVER (PARTITION BY change, patient_key) AS is_first FROM moved)
SELECT
    $study AS study, change, reason, count(*) AS pairs,
    count(DISTINCT patient_key) FILTER (moves_patient AND is_first) AS patients
FROM counted
GROUP BY change, reason
ORDER BY change, pairs DESC, reason
