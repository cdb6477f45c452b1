use hmmrs::{Covariance, Data, Emission, FitOptions, Runtime, Spec};
use ndarray::array;

fn main() -> hmmrs::Result<()> {
    let readings = array![[0.1], [-0.2], [f64::NAN], [0.3], [5.2], [4.9], [5.4], [0.0]];
    let data = Data::new(readings.view())?;
    let runtime = Runtime::default();

    let spec = Spec::new(2, 1, Emission::gaussian(Covariance::Diag));
    let model = hmmrs::fit(spec, &data, FitOptions::default(), None, &runtime)?.model;

    let (_, path) = model.decode(&data, &runtime)?;
    assert_eq!(path, array![0, 0, 0, 0, 1, 1, 1, 0]);
    Ok(())
}
