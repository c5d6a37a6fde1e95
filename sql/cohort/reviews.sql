-- How many tests of each feed each manual exclusion fits. One that fits none of a tested patient's has no feed.
SELECT excluded.row, tests.feed, count(tests.feed) AS records
FROM excluded
LEFT JOIN tests
    ON excluded.patient_key = tests.patient_key
    AND coalesce(excluded.feed = tests.feed, true)
    AND coalesce(excluded.eye IN (tests.eye, 'OU'), true)
    AND coalesce(excluded.date = tests.date, true)
WHERE excluded.patient_key IN (SELECT patient_key FROM tests)
GROUP BY ALL
