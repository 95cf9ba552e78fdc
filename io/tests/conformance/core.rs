//! Tasks, timers, helpers and files of a real core.

use std::{
    cell::RefCell,
    fs,
    future::pending,
    io::ErrorKind,
    panic,
    rc::Rc,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use esker_io::{
    AlignedBuf, BLOCK_BYTES, Env, Lane, LogFile, NewFile,
    system::{CoreOptions, System, allowed_cpus, run_core},
};
use esker_model::ErrorCode;
use futures_lite::future::{poll_once, yield_now, zip};
use tokio::sync::Semaphore;

const MILLISECOND: Duration = Duration::from_millis(1);

fn on_core<T: 'static>(main: impl AsyncFnOnce(System) -> T + 'static) -> T {
    let cpu = allowed_cpus().unwrap()[0];
    run_core(
        CoreOptions { cpu: Some(cpu), spin: Duration::from_micros(50), backend: super::BACKEND },
        main,
    )
    .unwrap()
}

fn noise(len: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(len).collect()
}

#[test]
fn timers_fire_in_order_and_never_early() {
    let started = Instant::now();
    let fired = on_core(async |env| {
        let (fired, base) = (Rc::new(RefCell::new(Vec::new())), env.uptime());
        for millis in [300, 100, 200] {
            let (core, fired) = (env.clone(), fired.clone());
            env.spawn(async move {
                core.sleep_until(base + millis * MILLISECOND).await;
                fired.borrow_mut().push(millis);
            });
        }
        assert_eq!(env.until(base + 310 * MILLISECOND, env.sleep(Duration::MAX)).await, None);
        fired.take()
    });
    assert_eq!(fired, [100, 200, 300]);
    assert!(started.elapsed() >= 310 * MILLISECOND);
}

#[test]
fn a_task_starts_after_its_spawner_waits_and_is_dropped_with_the_core() {
    let log = Rc::new(RefCell::new(Vec::new()));
    let shared = log.clone();
    on_core(async move |env| {
        let log = shared.clone();
        env.spawn(async move {
            log.borrow_mut().push("child");
            pending::<()>().await;
        });
        shared.borrow_mut().push("parent");
        env.sleep(MILLISECOND).await;
    });
    assert_eq!(Rc::into_inner(log).unwrap().into_inner(), ["parent", "child"]);
}

#[test]
fn a_task_that_never_rests_starves_nothing() {
    on_core(async |env| {
        env.spawn(async {
            loop {
                yield_now().await;
            }
        });
        env.sleep(MILLISECOND).await;
        assert_eq!(env.offload(Lane::Query, || 6 * 7).await, 42);
    });
}

#[test]
fn two_cores_wake_each_other_and_lose_no_wake_up() {
    let (ping, pong) = (Arc::new(Semaphore::new(1)), Arc::new(Semaphore::new(0)));
    let cpus = allowed_cpus().unwrap();
    let player = |cpu, mine: Arc<Semaphore>, theirs: Arc<Semaphore>| {
        let play = async move |_| {
            for _ in 0..2000 {
                mine.acquire().await.unwrap().forget();
                theirs.add_permits(1);
            }
        };
        thread::spawn(move || {
            run_core(
                CoreOptions { cpu: Some(cpu), spin: Duration::ZERO, backend: super::BACKEND },
                play,
            )
        })
    };
    let first = player(cpus[0], ping.clone(), pong.clone());
    let second = player(cpus[cpus.len() - 1], pong.clone(), ping.clone());
    first.join().unwrap().unwrap();
    second.join().unwrap().unwrap();
    assert!(ping.try_acquire().is_ok() && pong.try_acquire().is_err());
}

#[test]
fn a_stuck_lane_holds_up_no_other_and_helpers_use_every_allowed_cpu() {
    let allowed = allowed_cpus().unwrap();
    on_core(async move |env| {
        let (release, released) = mpsc::channel();
        let merge = env.offload(Lane::Merge, move || {
            released.recv().unwrap();
            rustix::process::getpriority_process(None).unwrap()
        });
        let spill = env.offload(Lane::Spill, move || {
            release.send(()).unwrap();
            allowed_cpus().unwrap()
        });
        let (niceness, cpus) = zip(merge, spill).await;
        assert_eq!(niceness, (rustix::process::getpriority_process(None).unwrap() + 10).min(19));
        assert_eq!(allowed_cpus().unwrap(), allowed[..1]);
        assert_eq!(cpus, allowed);
    });
}

#[test]
fn a_panic_in_a_task_or_a_job_ends_the_core() {
    let in_task = panic::catch_unwind(|| {
        on_core(async |env| {
            env.spawn(async { panic!("in a task") });
            pending::<()>().await;
        })
    });
    assert_eq!(in_task.unwrap_err().downcast_ref(), Some(&"in a task"));
    let in_job = panic::catch_unwind(|| {
        on_core(async |env| env.offload::<()>(Lane::Flush, || panic!("in a job")).await)
    });
    assert_eq!(in_job.unwrap_err().downcast_ref(), Some(&"in a job"));
}

#[test]
fn a_cpu_that_does_not_exist_is_named() {
    let error = run_core(
        CoreOptions { cpu: Some(99_999), spin: Duration::ZERO, backend: super::BACKEND },
        async |_| (),
    );
    assert!(error.unwrap_err().to_string().contains("cpu 99999"));
}

#[test]
fn files_are_created_once_and_outlive_their_names_when_mapped() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("sets");
    on_core(async move |env| {
        env.create_dir(&dir).await.unwrap();
        env.create_dir(&dir).await.unwrap();
        for (name, len) in [("large", 3_000_001), ("empty", 0)] {
            let (draft, path, contents) = (dir.join("draft"), dir.join(name), noise(len));
            let copy = contents.clone();
            let created =
                env.create_file(&draft, Lane::Flush, move |out| Ok(out.write_all(&copy)?));
            created.await.unwrap().unwrap().0.sync().await.unwrap();
            env.rename(&draft, &path).await.unwrap();
            let again = env.create_file::<()>(&path, Lane::File, |_| unreachable!()).await;
            assert!(again.unwrap().is_none());
            assert!(env.read_file(&path).await.unwrap() == contents);
        }
        env.sync_dir(&dir).await.unwrap();
        assert_eq!(env.list_dir(&dir).await.unwrap(), ["empty", "large"]);
        assert!(env.free_bytes(&dir).await.unwrap() > 0);

        for path in [dir.join("empty"), dir.join("large")] {
            let (contents, mapped) = (fs::read(&path).unwrap(), env.map_file(&path).await.unwrap());
            env.remove_file(&path).await.unwrap();
            env.remove_file(&path).await.unwrap();
            mapped.pages.fetch(0..contents.len()).unwrap();
            assert!(mapped.pages.is_resident(contents.len() / 3..contents.len()));
            assert!(mapped.bytes.inspect(|bytes| bytes == contents));
        }
        env.remove_dir(&dir).await.unwrap();
        env.remove_dir(&dir).await.unwrap();

        let error = env.list_dir(&dir).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().contains(dir.to_str().unwrap()));
        let error = env.create_file(&dir.join("x"), Lane::File, |_| Ok(())).await.err().unwrap();
        assert_eq!(error.code(), ErrorCode::Io);
    });
}

#[test]
fn pages_that_cannot_be_read_give_an_error_and_not_a_signal() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, noise(1 << 20)).unwrap();
    on_core(async move |env| {
        let mapped = env.map_file(file.path()).await.unwrap();
        file.as_file().set_len(0).unwrap();
        assert!(!mapped.pages.is_resident(500_000..500_001));
        let error = mapped.pages.fetch(500_000..500_001).unwrap_err();
        assert!(error.to_string().contains(file.path().to_str().unwrap()));
    });
}

#[test]
fn a_log_is_overwritten_in_place() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut expected = noise(64 * BLOCK_BYTES);
    fs::write(&file, &expected).unwrap();
    on_core(async move |env| {
        let log = env.open_log(file.path()).await.unwrap();
        assert_eq!(log.size(), expected.len() as u64);
        let mut write = |block: usize, blocks: usize| {
            let mut buf = AlignedBuf::zeroed(blocks * BLOCK_BYTES);
            buf.copy_from_slice(&noise(blocks * BLOCK_BYTES));
            expected[block * BLOCK_BYTES..][..buf.len()].copy_from_slice(&buf);
            log.write_at(buf, (block * BLOCK_BYTES) as u64)
        };
        let (first, second) = zip(write(1, 1), write(20, 44)).await;
        assert_eq!((first.unwrap().len(), second.unwrap().len()), (BLOCK_BYTES, 44 * BLOCK_BYTES));
        assert!(*log.read_at(AlignedBuf::zeroed(expected.len()), 0).await.unwrap() == expected);
        assert!(fs::read(&file).unwrap() == expected);

        let past_the_end = log.read_at(AlignedBuf::zeroed(2 * BLOCK_BYTES), 63 * 4096).await;
        assert_eq!(past_the_end.err().unwrap().kind(), ErrorKind::UnexpectedEof);
        // The core ends with a read in flight and its future gone. A helper can finish one before
        // its first poll returns, so this may take several.
        for _ in 0..1000 {
            if poll_once(log.read_at(AlignedBuf::zeroed(expected.len()), 0)).await.is_none() {
                return;
            }
        }
        panic!("no read stayed in flight");
    });
}

#[test]
fn a_log_opens_only_when_its_previous_holder_has_let_go() {
    let file = tempfile::NamedTempFile::new().unwrap();
    on_core(async move |env| {
        let first = env.open_log(file.path()).await.unwrap();
        let mut second = Box::pin(env.open_log(file.path()));
        assert!(env.until(env.uptime() + 100 * MILLISECOND, &mut second).await.is_none());
        drop(first);
        second.await.unwrap();
    });
}

#[test]
fn a_write_to_a_log_returns_only_when_it_is_on_the_disk() {
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    on_core(async move |env| {
        let _log = env.open_log(&file).await.unwrap();
        let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let ours = descriptors.find(|fd| fs::read_link(fd.path()).is_ok_and(|to| to == *file));
        let info = format!("/proc/self/fdinfo/{}", ours.unwrap().file_name().display());
        let info = fs::read_to_string(info).unwrap();
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:")).unwrap();
        assert_ne!(i32::from_str_radix(flags.trim(), 8).unwrap() & libc::O_DSYNC, 0);
    });
}
