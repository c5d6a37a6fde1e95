-- Every usable scan, paired or not. One that only lacks what a study takes from it is still a sound scan.
SELECT DISTINCT ON (kind, record_id)
    record_id AS oct_id, patient_key, eye, split, date, kind, 'spectralis' AS device,
    global_um, t_um, ts_um, ns_um, n_um, ni_um, ti_um, s_um, i_um, sector_layout
FROM (
    SELECT 'rnfl' AS kind, * FROM field_rnfl
    UNION ALL BY NAME SELECT $photo_target AS kind, * FROM photo_scans WHERE exclusion IS NULL
    UNION ALL BY NAME SELECT 'mrw' AS kind, * FROM rims
)
WHERE exclusion IS NULL OR (exclusion = 'missing_values' AND global_um IS NOT NULL)
ORDER BY date, content, time_s, record_id, exclusion NULLS FIRST
