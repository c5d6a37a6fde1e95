-- Every usable scan, paired or not, however many studies screened it.
WITH usable AS (
    SELECT * FROM screened WHERE exclusion IS NULL
    QUALIFY row_number() OVER (PARTITION BY record_id, kind ORDER BY quality_db DESC, global_um) = 1
)
SELECT
    record_id AS oct_id, patient_key, eye, split, date, least(age_years, 90) AS age_years, kind, device,
    global_um, t_um, ts_um, ns_um, n_um, ni_um, ti_um, s_um, i_um, sector_layout,
    row_number() OVER (
        PARTITION BY patient_key, eye, kind, device, date ORDER BY quality_db DESC, time_s DESC NULLS LAST, content
    ) = 1 AS stands_for_day
FROM usable
ORDER BY date, content, time_s, record_id
