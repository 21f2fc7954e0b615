//! A client that sends a Service 100 requests a second, retries none, and counts those that fail.

use std::{
    collections::BTreeMap,
    fmt,
    io::{self, ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::images::BODY;

const INTERVAL: Duration = Duration::from_millis(10);
/// A request fails if connecting, or the answer, takes longer than this.
const TIMEOUT: Duration = Duration::from_secs(5);
/// kube-proxy picks a pod at random, so this many requests miss one pod in eight only once in 600,000 times.
const ANSWERS_IN_A_ROW: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connections {
    /// Each request has a connection of its own.
    New,
    /// A request takes an idle connection that the server has not closed, as an HTTP library's pool would.
    KeepAlive,
}

#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub sent: usize,
    /// How long the client sent for, once it has stopped.
    pub duration: Duration,
    /// How many failed, by cause.
    pub failures: BTreeMap<String, usize>,
}

impl Requests {
    pub fn failed(&self) -> usize {
        self.failures.values().sum()
    }

    /// The rate that the client reached, which is below 100 if the machine starved it.
    pub fn per_second(&self) -> f64 {
        self.sent as f64 / self.duration.as_secs_f64()
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {} requests failed", self.failed(), self.sent)?;
        self.failures.iter().try_for_each(|(cause, count)| write!(f, "; {cause}: {count}"))
    }
}

/// It sends until it is stopped or dropped.
pub struct Traffic {
    client: Arc<Client>,
    running: mpsc::Sender<()>,
    sender: JoinHandle<()>,
}

impl Traffic {
    pub(super) fn start(address: SocketAddr, connections: Connections) -> Self {
        let client = Arc::new(Client::new(address, connections));
        let (running, stopped) = mpsc::channel();
        let shared = Arc::clone(&client);
        let sender = thread::spawn(move || shared.send_until(&stopped));
        Self { client, running, sender }
    }

    /// The requests that have ended so far.
    pub fn so_far(&self) -> Requests {
        self.client.requests.lock().unwrap().clone()
    }

    /// Waits for the requests that are under way, and gives them all.
    pub fn stop(self) -> Requests {
        let [requests] = Self::stop_together([self]);
        requests
    }

    /// The same for several clients, which all send their last request before any is waited for.
    pub fn stop_together<const N: usize>(clients: [Self; N]) -> [Requests; N] {
        let stopping = clients.map(|Self { client, running, sender }| {
            drop(running);
            (client, sender)
        });
        stopping.map(|(client, sender)| {
            sender.join().expect("the client does not panic");
            client.requests.lock().unwrap().clone()
        })
    }
}

/// Whether every pod behind the address answers. A count of failed requests starts only once they all do.
///
/// One answer does not show that. kube-proxy can still send a share of the connections to a pod that an earlier release
/// has removed, and those failures would be counted against the next release.
pub(super) fn answers_steadily(address: SocketAddr) -> bool {
    let client = Client::new(address, Connections::New);
    (0..ANSWERS_IN_A_ROW).all(|_| client.request().is_ok())
}

struct Client {
    address: SocketAddr,
    connections: Connections,
    idle: Mutex<Vec<TcpStream>>,
    requests: Mutex<Requests>,
}

impl Client {
    fn new(address: SocketAddr, connections: Connections) -> Self {
        Self { address, connections, idle: Mutex::default(), requests: Mutex::default() }
    }

    /// A request that hangs must hold no other back, so one that finds no idle worker gets a new one.
    fn send_until(&self, stopped: &mpsc::Receiver<()>) {
        let (orders, queue) = mpsc::channel();
        let (queue, idle_workers) = (Mutex::new(queue), AtomicUsize::new(0));
        let next_order = || queue.lock().unwrap().recv();
        let work = || {
            while next_order().is_ok() {
                self.count(self.request());
                idle_workers.fetch_add(1, Ordering::Relaxed);
            }
        };
        thread::scope(|workers| {
            let start = Instant::now();
            let mut due = start;
            while stopped.recv_timeout(due.saturating_duration_since(Instant::now())) == Err(RecvTimeoutError::Timeout)
            {
                if idle_workers.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |idle| idle.checked_sub(1)).is_err()
                {
                    workers.spawn(work);
                }
                orders.send(()).expect("the queue outlives this loop");
                due += INTERVAL;
            }
            self.requests.lock().unwrap().duration = start.elapsed();
            drop(orders);
        });
    }

    fn count(&self, outcome: io::Result<()>) {
        let mut requests = self.requests.lock().unwrap();
        requests.sent += 1;
        if let Err(cause) = outcome {
            *requests.failures.entry(cause.to_string()).or_default() += 1;
        }
    }

    fn request(&self) -> io::Result<()> {
        let reused = std::iter::from_fn(|| self.idle.lock().unwrap().pop()).find(is_open);
        let mut stream = reused.map_or_else(|| TcpStream::connect_timeout(&self.address, TIMEOUT), Ok)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let connection = match self.connections {
            Connections::New => "close",
            Connections::KeepAlive => "keep-alive",
        };
        stream.write_all(format!("GET / HTTP/1.1\r\nHost: app\r\nConnection: {connection}\r\n\r\n").as_bytes())?;
        if read_answer(&mut stream)?.contains("Connection: keep-alive") {
            self.idle.lock().unwrap().push(stream);
        }
        Ok(())
    }
}

/// Reads the web server's whole answer. Any other is an error.
fn read_answer(stream: &mut TcpStream) -> io::Result<String> {
    let (mut answer, mut buffer) = (String::new(), [0; 512]);
    while !answer.ends_with(BODY) {
        match stream.read(&mut buffer)? {
            0 => return Err(io::Error::other("closed before the answer")),
            length => answer.push_str(&String::from_utf8_lossy(&buffer[..length])),
        }
        if let Some((status, _)) = answer.split_once("\r\n").filter(|(status, _)| !status.contains(" 200 ")) {
            return Err(io::Error::other(status));
        }
    }
    Ok(answer)
}

/// An idle connection that is open has nothing to read, not even its end.
fn is_open(stream: &TcpStream) -> bool {
    let peeked = stream.set_nonblocking(true).and_then(|()| stream.peek(&mut [0]));
    peeked.is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock) && stream.set_nonblocking(false).is_ok()
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::{SocketAddr, TcpListener},
        thread,
    };

    use super::{BODY, answers_steadily};

    /// This stand-in for a Service gives connections to its pods in turn. A pod that is gone closes them unanswered.
    fn service(pods_are_there: &'static [bool]) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            for (mut connection, &is_there) in listener.incoming().flatten().zip(pods_are_there.iter().cycle()) {
                BufReader::new(&connection).lines().map_while(Result::ok).find(String::is_empty);
                if is_there {
                    write!(connection, "HTTP/1.1 200 OK\r\n\r\n{BODY}").unwrap();
                }
            }
        });
        address
    }

    #[test]
    fn a_service_is_not_steady_while_it_has_a_pod_that_is_gone() {
        assert!(answers_steadily(service(&[true, true, true])));
        assert!(!answers_steadily(service(&[true, true, true, false])));
    }
}
