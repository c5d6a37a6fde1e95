-- Every usable scan, paired or not, however many studies screened it.
-- One that only lacks what a study takes from it is still a sound scan.
SELECT DISTINCT ON (kind, record_id)
    record_id AS oct_id, patient_key, eye, split, date, kind, 'spectralis' AS device,
    global_um, t_um, ts_um, ns_um, n_um, ni_um, ti_um, s_um, i_um, sector_layout
FROM screened
WHERE exclusion IS NULL OR (exclusion = 'missing_values' AND global_um IS NOT NULL)
ORDER BY date, content, time_s, record_id, exclusion NULLS FIRST
