//! The rows of a notice, in two columns.

pub(crate) const MOST_ROWS: usize = 20;

pub(crate) fn table(rows: &[(String, String)]) -> String {
    let shown = &rows[..rows.len().min(MOST_ROWS)];
    let width = shown.iter().map(|(left, _)| left.chars().count()).max().unwrap_or(0).min(60);
    let mut table: String =
        shown.iter().map(|(left, right)| format!("\n  {left:width$}    {right}")).collect();
    if rows.len() > shown.len() {
        table += &format!("\n  and {} more", rows.len() - shown.len());
    }
    table
}
