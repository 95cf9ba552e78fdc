//! A tree of directories and files, with a capacity. Every call here takes effect at once.

use std::{
    cell::RefCell,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use esker_io::BLOCK_BYTES;
use fastrand::Rng;

use super::{
    directory::{Directory, Node, Shared},
    file::File,
};
use crate::Tally;

pub struct Volume {
    root: Shared<Directory>,
    pub capacity_bytes: u64,
    /// Files that have lost their name. They take space while they are open or mapped.
    orphans: Vec<Shared<File>>,
}

impl Default for Volume {
    fn default() -> Self {
        Self { root: Shared::default(), capacity_bytes: 1 << 40, orphans: Vec::new() }
    }
}

impl Volume {
    pub fn file(&self, path: &Path) -> io::Result<Shared<File>> {
        match self.node(path)? {
            Node::File(file) => Ok(file),
            Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn directory(&self, path: &Path) -> io::Result<Shared<Directory>> {
        match self.node(path)? {
            Node::Directory(directory) => Ok(directory),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    /// Gives `None` if the name is taken.
    pub fn create_file(&mut self, path: &Path) -> io::Result<Option<Shared<File>>> {
        let file = Shared::<File>::default();
        Ok(self.create(path, Node::File(file.clone()))?.then_some(file))
    }

    pub fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        if path.parent().is_some() {
            self.create(path, Node::Directory(Shared::default()))?;
        }
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent(), "a rename stays in one directory");
        let node = self.node(from)?;
        self.orphans.extend(self.file(to));
        let (parent, name) = self.parent(to)?;
        parent.borrow_mut().name(name, node);
        Ok(())
    }

    pub fn link(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let is_new = self.create(to, Node::File(self.file(from)?))?;
        if is_new { Ok(()) } else { Err(ErrorKind::AlreadyExists.into()) }
    }

    /// Removes a file, or a directory with all that it holds, if it is there.
    pub fn remove(&mut self, path: &Path) {
        for (path, node) in self.tree(path).into_iter().rev() {
            let (parent, name) = self.parent(&path).expect("children go before their parent");
            parent.borrow_mut().remove(name);
            if let Node::File(file) = node {
                self.orphans.push(file);
            }
        }
    }

    /// Changes the disk behind the back of whoever uses it: durably, and with room or without.
    pub fn plant(&mut self, path: &Path, bytes: Option<Vec<u8>>) -> io::Result<()> {
        let (parent, name) = self.parent(path)?;
        let mut parent = parent.borrow_mut();
        match bytes {
            Some(bytes) => {
                parent.name(name, Node::File(Rc::new(RefCell::new(File::durable(bytes)))));
            }
            None => parent.remove(name),
        }
        parent.sync();
        Ok(())
    }

    pub fn plant_dir(&mut self, path: &Path) -> io::Result<()> {
        self.create_dir(path)?;
        self.parent(path).map(|(parent, _)| parent.borrow_mut().sync())
    }

    /// `path` and everything under it, parents first.
    pub fn tree(&self, path: &Path) -> Vec<(PathBuf, Node)> {
        let mut tree = Vec::from_iter(self.node(path).map(|node| (path.to_owned(), node)));
        let mut next = 0;
        while let Some((path, node)) = tree.get(next).cloned() {
            if let Node::Directory(directory) = node {
                let directory = directory.borrow();
                let children = directory.entries().iter();
                tree.extend(children.map(|(name, node)| (path.join(name), node.clone())));
            }
            next += 1;
        }
        tree
    }

    pub fn used_bytes(&mut self) -> u64 {
        let blocks = |file: &File| file.bytes().len().div_ceil(BLOCK_BYTES);
        (self.sum(&blocks) * BLOCK_BYTES) as u64
    }

    pub fn free_bytes(&mut self) -> u64 {
        self.capacity_bytes.saturating_sub(self.used_bytes())
    }

    /// How many descriptors and mappings there are.
    pub fn handles(&mut self) -> usize {
        self.sum(&|file| Arc::strong_count(&file.lease) - 1)
    }

    pub fn lose_power(&mut self, rng: &mut Rng, tally: &Tally) {
        self.orphans.clear();
        let mut nodes = vec![(String::new(), Node::Directory(self.root.clone()))];
        while let Some((name, node)) = nodes.pop() {
            match node {
                Node::File(file) => {
                    let is_torn = file.borrow_mut().lose_power(rng);
                    tally.add("torn file", is_torn.into());
                    tally.add("torn WAL segment", (is_torn && name.ends_with(".seg")).into());
                }
                Node::Directory(directory) => {
                    tally.add("lost directory change", directory.borrow_mut().lose_power(rng));
                    nodes.extend(directory.borrow().entries().clone());
                }
            }
        }
    }

    /// Over the files that take space.
    fn sum(&mut self, measure: &dyn Fn(&File) -> usize) -> usize {
        fn gather(node: &Node, files: &mut Vec<Shared<File>>) {
            match node {
                Node::File(file) => files.push(file.clone()),
                Node::Directory(directory) => {
                    directory.borrow().entries().values().for_each(|node| gather(node, files));
                }
            }
        }
        self.orphans.retain(|file| file.borrow().is_held());
        let mut files = self.orphans.clone();
        gather(&Node::Directory(self.root.clone()), &mut files);
        // One may have several names.
        files.sort_unstable_by_key(Rc::as_ptr);
        files.dedup_by(|a, b| Rc::ptr_eq(a, b));
        files.iter().map(|file| measure(&file.borrow())).sum()
    }

    fn create(&mut self, path: &Path, node: Node) -> io::Result<bool> {
        let (parent, name) = self.parent(path)?;
        let vacant = !parent.borrow().entries().contains_key(name);
        if vacant {
            parent.borrow_mut().name(name, node);
        }
        Ok(vacant)
    }

    fn node(&self, path: &Path) -> io::Result<Node> {
        if path.parent().is_none() {
            return Ok(Node::Directory(self.root.clone()));
        }
        let (parent, name) = self.parent(path)?;
        let node = parent.borrow().entries().get(name).cloned();
        node.ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn parent<'a>(&self, path: &'a Path) -> io::Result<(Shared<Directory>, &'a str)> {
        let name = path.file_name().and_then(|name| name.to_str());
        let (parent, name) = path.parent().zip(name).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.directory(parent)?, name))
    }
}
