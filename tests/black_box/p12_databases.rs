//! P12 with files that a program has open, and with a database's several files.

use pinfold_tests::*;

use crate::p12_undo::run;

/// Runs each argument on `dev.db`, and prints the rows. `wait` stops until the file `go` exists, and `crash` leaves the log behind.
const SQL: &str = r#"
import os, sqlite3, sys, time
database = sqlite3.connect("dev.db", isolation_level=None)
database.executescript("pragma journal_mode = wal; create table if not exists t (n)")
for word in sys.argv[1:]:
    if word == "wait":
        open("waiting", "w").close()
        while not os.path.exists("go"): time.sleep(0.02)
    elif word == "crash":
        os._exit(0)
    else:
        database.execute("insert into t values (?)", [word])
print(*[n for n, in database.execute("select n from t")])
"#;

fn with_a_database(world: &TestHost) -> User {
    let user = world.user();
    user.write("sql.py", SQL);
    user.ok("python3 sql.py first");
    user
}

#[test]
fn a_database_that_a_program_has_open_is_left_to_it() {
    world(|world| {
        let user = with_a_database(world);
        let mut program = user.start("python3 sql.py wait later crash");
        user.wait_for("waiting");
        run(&user, "python3 sql.py theirs; touch other");
        assert_has(
            &user.ok("pinfold undo --force; [ ! -e other ]"),
            &["dev.db (a program has it open"],
        );
        user.ok("touch go");
        assert!(program.wait().unwrap().success());
        assert_eq!(user.ok("python3 sql.py"), "first theirs later");
    });
}

#[test]
fn a_database_goes_back_with_its_log_or_not_at_all() {
    world(|world| {
        let user = with_a_database(world);
        run(&user, "python3 sql.py theirs crash");
        assert_eq!(user.ok("pinfold undo >/dev/null; ls dev*; python3 sql.py"), "dev.db\nfirst");

        run(&user, "python3 sql.py theirs");
        user.ok("python3 sql.py mine crash");
        user.refused("pinfold undo", &["dev.db"]);
        assert_eq!(user.ok("pinfold undo --force >/dev/null; ls dev*"), "dev.db");
        assert_eq!(user.ok("pinfold redo >/dev/null; python3 sql.py"), "first theirs mine");
    });
}

#[test]
fn a_file_that_is_open_for_writing_goes_back_once_it_is_closed() {
    world(|world| {
        let user = world.user();
        run(&user, "echo theirs >>README");
        assert_has(
            &user.ok("exec 9>>README; pinfold undo 9>&-"),
            &["README (a program has it open"],
        );
        assert_eq!(user.ok("exec 9<README; pinfold undo >/dev/null; cat README"), "hello");
    });
}

#[test]
fn a_row_that_the_user_added_after_a_turn_had_only_read_stays() {
    world(|world| {
        let user = with_a_database(world);
        user.ok("python3 sql.py crash");
        user.write(
            "read.py",
            "import os, sqlite3; sqlite3.connect('dev.db').execute('select * from t'); os._exit(0)",
        );
        let call = |command: &str| serde_json::json!(["Bash", {"command": command}]);
        let model = Model(serde_json::json!([
            call("python3 read.py; echo >>dev.db-shm"),
            call("python3 sql.py theirs crash"),
            "done"
        ]));
        let editor = user.clone();
        let _api = Server::start("127.0.0.1:8788", None, move |request| {
            if request.text().matches("\"tool_use_id\"").count() == 1 {
                editor.ok("pinfold history; python3 sql.py mine crash; pinfold history");
            }
            model.answer(request)
        });
        crate::claude::with_key(user.clone())
            .ok("pinfold claude -p go --permission-mode bypassPermissions");
        assert_eq!(user.ok("pinfold undo >/dev/null; python3 sql.py"), "first mine");
    });
}

#[test]
fn a_database_that_was_moved_from_where_no_checkpoint_covers_is_not_deleted() {
    world(|world| {
        let user = with_a_database(world);
        user.ok("python3 sql.py crash; echo node_modules >.gitignore; mkdir node_modules; mv dev.db* node_modules; sleep 0.1");
        run(&user, "mv node_modules/dev.db* .");
        assert_eq!(user.ok("pinfold undo >/dev/null; python3 sql.py"), "first");
    });
}

#[test]
fn a_name_alone_makes_no_database() {
    world(|world| {
        let user = world.user();
        run(&user, "printf 'SQLite format 3\\0' >README; touch README-wal");
        user.ok("echo mine >README-journal; pinfold undo");
        assert_eq!(user.ok("cat README*"), "hello\nmine");
    });
}
