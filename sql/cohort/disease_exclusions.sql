-- How many tested patients each group of codes removes. A patient may count in several groups.
SELECT "group", count(people.patient_key) AS patients
FROM (SELECT "group" FROM codes UNION SELECT 'unreadable code')
LEFT JOIN code_groups USING ("group")
LEFT JOIN people ON people.patient_key = code_groups.patient_key AND is_tested AND is_known
GROUP BY "group"
ORDER BY patients DESC, "group"
