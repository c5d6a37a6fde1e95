-- The rules for a photograph. None is out for its quality.
SELECT
    patient_key, eye, date, time_s, age_years, content, set_aside, file, row, views, stereo,
    NULL::DOUBLE AS diameter_mm,
    pixels AS signature,
    hash(age_years) AS rest,
    stereo::INT AS preference,
    CASE WHEN is_colour = false OR eye = 'OU' THEN 'photo_type' END AS fault
FROM raw_photos
