-- Each usable field from an eye's third day of fields, with what came before it: the fields of earlier days, and the
-- RNFL scans up to that day. Its id changes if those do.
WITH followed AS (
    SELECT patient_key, eye FROM fields WHERE stands_for_day GROUP BY ALL HAVING count(*) > $min_earlier_fields
),
days AS (
    SELECT
        patient_key, eye, date,
        count(*) OVER earlier AS n_earlier_fields,
        min(date) OVER earlier AS first_field_date,
        bit_xor(md5_number(sap_id)) OVER earlier AS fields_hash
    FROM fields SEMI JOIN followed USING (patient_key, eye)
    WHERE stands_for_day
    WINDOW earlier AS (PARTITION BY patient_key, eye ORDER BY date ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
scanned AS (
    SELECT
        patient_key, eye, date,
        count(*) OVER so_far AS n_scans,
        min(date) OVER so_far AS first_scan_date,
        bit_xor(md5_number(oct_id)) OVER so_far AS scans_hash
    FROM scans SEMI JOIN followed USING (patient_key, eye)
    WHERE stands_for_day AND kind = 'rnfl'
    WINDOW so_far AS (PARTITION BY patient_key, eye ORDER BY date)
),
histories AS (
    SELECT days.*, n_scans, first_scan_date, scans_hash
    FROM days
    ASOF LEFT JOIN scanned
        ON scanned.patient_key = days.patient_key AND scanned.eye = days.eye AND scanned.date <= days.date
    WHERE n_earlier_fields >= $min_earlier_fields
)
SELECT
    -- DuckDB takes a hundred times as long to write so large a number in decimals.
    left(md5(concat_ws('/', sap_id, hex(fields_hash), hex(scans_hash))), 20) AS pair_id,
    fields.patient_key,
    fields.eye,
    fields.split,
    field_sap.validation_part,
    least(first_field_date, first_scan_date) AS first_date,
    fields.date AS sap_date,
    n_earlier_fields,
    coalesce(n_scans, 0) AS n_scans,
    fields.age_years,
    CASE WHEN fields.date < suspect_before THEN 'suspect' ELSE diagnosis END AS diagnosis,
    fields.md_db,
    sap_id,
    field_sap.content,
    field_sap.carried,
    fields.td_db
FROM fields
JOIN histories
    ON histories.patient_key = fields.patient_key AND histories.eye = fields.eye AND histories.date = fields.date
JOIN field_sap ON field_sap.record_id = sap_id AND field_sap.exclusion IS NULL
LEFT JOIN eye_diagnoses ON eye_diagnoses.patient_key = fields.patient_key AND eye_diagnoses.eye = fields.eye
-- Not by key or file, so that every site orders the same registry alike.
ORDER BY sap_date, field_sap.content, field_sap.time_s, fields.split, fields.age_years, pair_id
